"""A bundle on disk: the one artifact that is scored, timed and deployed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .arrays import Outputs, Pixels
from .errors import BundleError
from .manifest import BUNDLE_FORMAT, MANIFEST_FILE, PROBES_FILE, Manifest
from .options import USUAL_OPTIONS, EngineOptions
from .storage import checksum, read_document

_CURE = "Copy the bundle again, or make it again with export-model."


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST_FILE).is_file():
        problem = f"has no {MANIFEST_FILE}" if folder.is_dir() else "is not a folder"
        raise BundleError(f"{folder} {problem}. Name a bundle: a folder that export-model wrote.")
    return read_document(folder / MANIFEST_FILE, Manifest, BUNDLE_FORMAT, BundleError, _CURE)


def check_trained(manifest: Manifest, name: object, options: EngineOptions) -> None:
    if not (manifest.trained or options.allow_untrained):
        raise BundleError(
            f"{name} is untrained: its steering means nothing. Run `steerline train`, then "
            "export-model. To use it anyway, pass --allow-untrained (allow_untrained=True)."
        )


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    options: EngineOptions = USUAL_OPTIONS

    @classmethod
    def open(cls, folder: str | Path, options: EngineOptions = USUAL_OPTIONS) -> "Bundle":
        """Read the manifest, and check every file that may be used against it."""
        folder = Path(folder)
        manifest = read_manifest(folder)
        check_trained(manifest, folder, options)
        present = {entry.name for entry in folder.iterdir() if entry.is_file()}
        for name in sorted(
            {PROBES_FILE, *manifest.served_files(with_engines=options.trust_engines)}
        ):
            if name not in present:
                raise BundleError(f"{folder / name} is missing. {_CURE}")
            if checksum(folder / name) != manifest.checksums.get(name):
                raise BundleError(f"{folder / name} does not match its checksum. {_CURE}")
        return cls(folder, manifest, options)

    def trusted_engines(self, library: str, precision: str) -> list[Path]:
        """An engine is code, and its checksum comes from the same sender. So by default, none."""
        return [
            self.folder / engine.file
            for engine in self.manifest.engines
            if self.options.trust_engines
            and (engine.library, engine.precision, engine.rejected) == (library, precision, "")
        ]

    def probes(self) -> tuple[Pixels, Outputs]:
        """Views, and what float32 gave for them at export."""
        with np.load(self.folder / PROBES_FILE) as probes:
            names = (output.name for output in self.manifest.outputs if output.name in probes)
            return probes["image"], {name: probes[name] for name in names}

    def typical_view(self) -> Pixels:
        """A recorded view of a straight road: what the camera's own should resemble."""
        with np.load(self.folder / PROBES_FILE) as probes:
            return np.asarray(probes["typical"])
