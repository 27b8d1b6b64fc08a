"""steerline bench"""

from typing import Annotated

from typer import Option

from .console import print_json, print_table, progress_bars, results
from .options import EngineName, Json, PrecisionName, Target, TransportName, TrustEngines


def bench(
    target: Target,
    frames: Annotated[int, Option(help="How many to time.")] = 300,
    rate: Annotated[float, Option(help="Frames a second.")] = 30.0,
    transport: TransportName = None,
    engine: EngineName = None,
    precision: PrecisionName = None,
    trust_engines: TrustEngines = False,
    as_json: Json = False,
) -> None:
    """Time frame in to command out, through the service, paced as a camera would."""
    from ..benchmarks import measure_latency, open_target

    opened = open_target(
        target,
        engine=engine,
        precision=precision,
        trust_engines=trust_engines,
        transport=transport,
        allow_untrained=True,
    )
    with opened as driver, progress_bars() as progress:
        result = measure_latency(driver, frames=frames, rate=rate, progress=progress)
    if as_json:
        print_json(result)
        return
    results.print(
        f"{result.architecture}{'' if result.trained else ' (untrained)'}: {driver.deployment.engine}, "
        f"{result.transport} transport\n"
        f"{result.frames} frames of {result.frame_size[0]}×{result.frame_size[1]} at {rate:g} Hz; "
        f"{result.missed_deadlines} missed the {1000 / rate:.0f} ms deadline\n{result.hardware}"
    )
    rows = [
        ("p50", result.p50_ms),
        *((f"  {stage}", spent) for stage, spent in result.stages_p50_ms.items()),
        ("p99", result.p99_ms),
        ("maximum", result.max_ms),
    ]
    print_table(("frame in to command out", "ms"), [(name, f"{value:.2f}") for name, value in rows])
