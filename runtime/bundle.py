"""A bundle on disk: the one artifact that is scored, timed and deployed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .arrays import Floats, Pixels
from .errors import BundleError
from .manifest import BUNDLE_FORMAT, MANIFEST_FILE, MODEL_FILE, PROBES_FILE, Manifest
from .storage import checksum, read_document

_CURE = "Copy the bundle again, or make it again with export-model."


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST_FILE).is_file():
        problem = f"has no {MANIFEST_FILE}" if folder.is_dir() else "is not a folder"
        raise BundleError(f"{folder} {problem}. Name a bundle: a folder that export-model wrote.")
    return read_document(folder / MANIFEST_FILE, Manifest, BUNDLE_FORMAT, BundleError, _CURE)


def check_trained(manifest: Manifest, name: object, allow_untrained: bool) -> None:
    if not (manifest.trained or allow_untrained):
        raise BundleError(
            f"{name} is untrained: its steering means nothing. Run `steerline train`, then "
            "export-model. To use it anyway, pass --allow-untrained (allow_untrained=True)."
        )


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    trust_engines: bool = False

    @classmethod
    def open(
        cls, folder: str | Path, *, allow_untrained: bool = False, trust_engines: bool = False
    ) -> "Bundle":
        """Read the manifest, and check every file that may be used against it."""
        folder = Path(folder)
        manifest = read_manifest(folder)
        check_trained(manifest, folder, allow_untrained)
        engines = manifest.engines if trust_engines else ()
        served = [variant.file for variant in manifest.variants if not variant.rejected]
        served += [engine.file for engine in engines if not engine.rejected]
        present = {entry.name for entry in folder.iterdir() if entry.is_file()}
        for name in sorted({MODEL_FILE, PROBES_FILE, *served}):
            if name not in present:
                raise BundleError(f"{folder / name} is missing. {_CURE}")
            if checksum(folder / name) != manifest.checksums.get(name):
                raise BundleError(f"{folder / name} does not match its checksum. {_CURE}")
        return cls(folder, manifest, trust_engines)

    def trusted_engines(self, library: str, precision: str) -> list[Path]:
        """An engine is code, and its checksum comes from the same sender. So by default, none."""
        return [
            self.folder / engine.file
            for engine in self.manifest.engines
            if self.trust_engines
            and (engine.library, engine.precision, engine.rejected) == (library, precision, "")
        ]

    def probes(self) -> tuple[Pixels, Floats]:
        """Views, and the curvature that float32 gave for each at export."""
        with np.load(self.folder / PROBES_FILE) as probes:
            return probes["image"], probes["curvature"]

    def probe_novelties(self) -> Floats:
        """What float32 gave for those views; NaN for a model with no such score."""
        with np.load(self.folder / PROBES_FILE) as probes:
            return np.asarray(probes.get("novelty", np.nan * probes["curvature"]))

    def typical_view(self) -> Pixels:
        """A recorded view of a straight road: what the camera's own should resemble."""
        with np.load(self.folder / PROBES_FILE) as probes:
            return np.asarray(probes["typical"])
