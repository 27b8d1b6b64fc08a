"""What `steerline bench` prints."""

from typing import TYPE_CHECKING

from .console import on_threads, print_table, results

if TYPE_CHECKING:
    from ..benchmarks import LatencyResult
    from ..benchmarks.peers import Comparison, Survey


def _heading(result: "LatencyResult | Comparison") -> str:
    from ..runtime.engines import EngineSpec

    engine = EngineSpec(result.engine, result.precision, result.threads)
    return f"{result.title}: {engine}\n{_method(result)}"


def _method(result: "LatencyResult | Comparison") -> str:
    width, height = result.frame_size
    few = ", too few for a p99" if result.frames < 100 else ""
    return f"{result.frames} frames of {width}×{height} at {result.rate_hz:g} Hz{few}; {result.hardware}"


def print_latency(result: "LatencyResult") -> None:
    results.print(
        f"{_heading(result)}\n{result.transport} transport; {result.missed_deadlines} missed the "
        f"{1000 / result.rate_hz:.0f} ms deadline"
    )
    rows = [
        ("p50", result.p50_ms),
        *((f"  {stage}", spent) for stage, spent in result.stages_p50_ms.items()),
        ("p99", result.p99_ms),
        ("maximum", result.max_ms),
    ]
    print_table(("frame in to command out", "ms"), [(name, f"{value:.2f}") for name, value in rows])


def print_comparison(result: "Comparison") -> None:
    from ..benchmarks.peers.race import TITLES

    results.print(_heading(result))
    rows = [
        (
            TITLES[name],
            timing.precision,
            f"{timing.p50_ms:.2f}",
            f"{timing.p99_ms:.2f}",
            f"{timing.p50_ms / result.p50_ms:.1f}×",
            ""
            if timing.service_cpu is None
            else f"{timing.service_cpu:.0%} ({timing.idle_cpu:.1%})",
            f"{timing.client_cpu:.0%}",
            "" if timing.memory_mb is None else f"{timing.memory_mb:.0f}",
        )
        for name, timing in result.stacks.items()
    ]
    rows.append(("  back to back", "", f"{result.floor_ms:.2f}", "", "", "", "", ""))
    print_table(("", "", "p50 ms", "p99 ms", "of ours", "CPU (idle)", "client CPU", "MB"), rows)
    _name_the_absent(result)


def _name_the_absent(result: "Comparison") -> None:
    from ..benchmarks.peers.rivals import TITLES

    absent = [title for name, title in TITLES.items() if name not in result.stacks]
    if result.speed_ups and absent:
        results.print(f"Not installed: {', '.join(absent)}. --peer-python says where they are.")


def print_survey(survey: "Survey") -> None:
    first = survey.comparisons[0]
    ratios = ("usual_p50", "usual_p99", "best_peer_p50") if first.speed_ups else ()
    headings = (
        "runs as",
        "p50 ms",
        "p99 ms",
        "engine back to back",
        "gain on usual, p50",
        "and p99",
        "on best peer",
    )
    results.print(_method(first))
    for trained, title, means in (
        (True, "trained", survey.trained),
        (False, "untrained", survey.untrained),
    ):
        rows = [
            (
                each.architecture,
                on_threads(each.precision, each.threads),
                *(f"{value:.2f}" for value in (each.p50_ms, each.p99_ms, each.floor_ms)),
                *(f"{each.speed_ups[name]:.1f}×" for name in ratios),
            )
            for each in survey.comparisons
            if each.trained == trained
        ]
        if means:
            rows.append(("geometric mean", "", "", "", "", *(f"{means[n]:.1f}×" for n in ratios)))
        if rows:
            print_table((title, *headings[: 4 + len(ratios)]), rows)
    if not all(each.trained for each in survey.comparisons):
        results.print(
            "Untrained bundles skip the gate, so a trained one may need a slower precision."
        )
    _name_the_absent(first)
