"""steerline stress"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .console import print_json, print_table, progress_bars, results
from .options import EngineForTiming, Json


def stress(
    bundle: Annotated[Path, Argument(help="It is served for the occasion, on loopback.")],
    frames: Annotated[int, Option(min=10, max=10**8, help="To send back to back.")] = 1_000_000,
    minutes: Annotated[float, Option(min=0, max=1440, help="To run at 30 Hz.")] = 10.0,
    flood_seconds: Annotated[
        float, Option(min=0, max=600, help="For each load and transport.")
    ] = 5.0,
    *,
    options: EngineForTiming,
    as_json: Json = False,
) -> None:
    """Time a vehicle's stream while the service is killed, stopped, flooded, and run for long."""
    from ..benchmarks.timing.stress import measure_endurance, measure_faults, measure_floods
    from ..runtime.hardware import this_machine
    from ..server import ServiceSettings, launched

    settings = ServiceSettings(bundle=str(bundle), port=0, options=options)
    with progress_bars() as progress:
        progress("Faults", 0, 1)
        faults = measure_faults(settings)
        progress("Faults", 1, 1)
        with launched(settings) as service:
            floods = measure_floods(service.url, flood_seconds, progress)
        with launched(settings) as service:
            long = measure_endurance(service, frames, minutes, progress)
    if as_json:
        print_json(
            {"faults": faults, "floods": floods, "endurance": long, "hardware": this_machine()}
        )
        return
    results.print(f"{this_machine()}\n\nFaults, with the default deadline")
    print_table(
        ("transport", "service", "longest call, ms", "frames until the status showed it"),
        [(f.transport, f.event, f"{f.longest_call_ms:.1f}", f.frames_to_show) for f in faults],
    )
    results.print("\nOne vehicle at 30 Hz, beside another client")
    print_table(
        ("other client", "its requests", "transport", "p50, ms", "max, ms", "missed"),
        [
            (
                f.load,
                f.load_requests,
                f.transport,
                f"{f.p50_ms:.1f}",
                f"{f.max_ms:.1f}",
                f.missed_deadlines,
            )
            for f in floods
        ],
    )
    results.print(
        f"\n{long.frames:,} frames at {long.frames_per_second:,.0f} a second: {long.errors} errors\n"
        f"  service, MB: {long.service_megabytes}\n  client, MB: {long.client_megabytes}\n"
        f"{long.paced.frames:,} frames at 30 Hz: {long.paced.missed_deadlines} missed the deadline; "
        f"p50 {long.paced.p50_ms:.2f} ms, maximum {long.paced.max_ms:.1f} ms"
    )
