"""What export-model says of the bundle that it wrote."""

import shlex
from typing import TYPE_CHECKING

from .console import print_table, results

if TYPE_CHECKING:
    from ..runtime.bundle import Bundle
    from ..runtime.manifest import BuiltEngine, Manifest, Variant


def describe_bundle(bundle: "Bundle") -> None:
    manifest = bundle.manifest
    if manifest.trained:
        headings = ("variant", "gate", "RMS error", "largest", "crashes (float32's)")
        verdict = "crashes" if manifest.crashes_mostly else "passed"
        print_table(headings, [_row(variant, verdict) for variant in manifest.variants])
    for variant in manifest.variants:
        if variant.rejected:
            results.print(f"{variant.name} is left out: {variant.rejected}.")
    if manifest.trained:
        results.print(_about_handling(manifest))
    for engine in manifest.engines:
        results.print(_about(engine))
    if manifest.engines:
        results.print(
            "An engine is code, so serving loads these only with --trust-engines. Otherwise it "
            "builds its own. Either way, one must pass the probes on that GPU before it steers."
        )
    folder = shlex.quote(str(bundle.folder))
    if manifest.crashes_mostly:
        cure = "Train for longer or on more road"
        if manifest.provenance.wrapped:
            cure = "Check its crop and the options that describe it, --positive first"
        results.print(
            f"Wrote {folder}, but it cannot drive. {cure}, or watch it "
            f"crash: steerline drive {folder} --traces DIR --held-out --report report.html"
        )
    else:
        command = "serve" if manifest.trained else "bench"
        results.print(f"Wrote {folder}. Next: steerline {command} {folder}")


def _about_handling(manifest: "Manifest") -> str:
    vehicle, limits, following = manifest.handling
    steering = (
        f"Steering: {1000 * vehicle.steering_delay:g} ms of dead time and "
        f"{1000 * vehicle.steering_lag:g} ms of lag, at {manifest.frame_rate:g} Hz."
    )
    if following is None:
        steering += " No follower allows for delay or speed."
    elif not (vehicle.steering_delay or vehicle.steering_lag):
        steering += " No real car is that quick: give --vehicle-delay-ms and --vehicle-lag-ms."
    path = "none; the network gives only a curvature."
    if following and manifest.predicts_path:
        path = f"{len(following.lengths)} points, to {following.lengths[-1]:.3g} m ahead."
    elif manifest.predicts_path:
        path = "predicted, but not followed."
    return (
        f"Path: {path}\n{steering}\nLimits: {limits.max_lateral_acceleration:.3g} m/s² of lateral "
        f"acceleration, {limits.max_lateral_jerk:.3g} m/s³ of jerk, "
        f"and {limits.max_curvature:.3g} 1/m of curvature."
    )


def _row(variant: "Variant", verdict: str) -> list[str]:
    row = [variant.name, "failed" if variant.rejected else verdict]
    if variant.evidence is None:
        return [variant.name, "not run"]
    error, paired = variant.evidence.error, variant.evidence.closed_loop
    row += [f"{amount / max(error.spread, 1e-12):.1%}" for amount in (error.rms, error.largest)]
    return row + (
        [f"{paired.crashes} ({paired.float32_crashes}) of {paired.episodes}"] if paired else []
    )


def _about(engine: "BuiltEngine") -> str:
    built = (
        f"{engine.file}: built by {engine.library} {engine.version} for {', '.join(engine.gpus)}."
    )
    if engine.rejected:
        return f"{built} It is left out: on {engine.run_on}, {engine.rejected}."
    return f"{built} " + (
        f"It ran on {engine.run_on}." if engine.has_run else "It has NOT been run."
    )
