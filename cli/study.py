"""steerline study"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .console import on_threads, print_json, print_table, progress_bars, results
from .options import Json, Ray, Seed, Steps

if TYPE_CHECKING:
    from ..benchmarks.study import Results


def study(
    preset: Annotated[str, Option(help="smoke (minutes), cpu (hours) or paper (GPUs).")],
    out: Annotated[Path | None, Option(metavar="DIR", help="By default studies/PRESET.")] = None,
    traces: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="With train/CONDITION and test/CONDITION. By default generated."
        ),
    ] = None,
    arch: Annotated[list[str] | None, Option(help="Only these, in this order: cnn,vit-s.")] = None,
    recipe: Annotated[
        str | None, Option(help="paper (the default), robust, or a .toml file.")
    ] = None,
    steps: Steps = None,
    seed: Seed = None,
    episodes: Annotated[int | None, Option(help="In each condition.")] = None,
    engine: Annotated[
        str | None, Option(help="One from `steerline doctor`. By default openvino.")
    ] = None,
    precision: Annotated[
        str | None, Option(help="By default the lowest that passes the gate.")
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Cores to use here. By default all, at 4 GB of memory each.")
    ] = None,
    ray: Ray = None,
    estimate: Annotated[
        bool, Option("--estimate", help="Only say how long it would take.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Search, train, export, drive and time each architecture. The same command resumes."""
    from ..benchmarks import study as studies
    from ..benchmarks.study.findings import findings
    from ..train.cluster import ray_workers
    from ..train.workers import local_workers

    protocol = studies.named_protocol(
        preset,
        recipe=recipe,
        steps=steps,
        seed=seed,
        episodes=episodes,
        engine=engine,
        precision=precision,
    )
    folder, names = out or Path("studies", protocol.preset), arch or ()
    opening = ray_workers(ray, None if estimate else folder, jobs) if ray else local_workers(jobs)
    if estimate:
        with opening as workers:
            expected = studies.estimate(
                protocol, folder, workers, architectures=names, traces=traces
            )
        print_json(expected) if as_json else results.print(str(expected))
        return
    with opening as workers, progress_bars() as progress:
        found = studies.conduct(
            protocol, folder, workers, architectures=names, traces=traces, progress=progress
        )
    if as_json:
        print_json({"rows": found.rows, "searches": found.searches, "findings": findings(found)})
    else:
        _describe(found, folder)


def _describe(found: "Results", folder: Path) -> None:
    from ..benchmarks.study.findings import findings, standings
    from ..benchmarks.study.report import REPORT_FILE

    conditions, models = found.settings.tested_in, standings(found)
    rows: list[tuple[object, ...]] = [
        (
            each.row.architecture,
            *(score.crashes for score in each.row.conditions.values()),
            *[""] * (len(conditions) - len(each.row.conditions)),
            on_threads(f"{timed.p50_ms:.2f}", timed.threads) if (timed := each.row.latency) else "",
            each.note,
        )
        for each in models
    ]
    if scores := next((row.conditions.values() for row in found.rows if row.conditions), None):
        rows.append(("the expert", *(score.controls.expert for score in scores), "", ""))
        rows.append(("no steering", *(score.controls.straight for score in scores), "", ""))
    results.print(
        f"Crashes in {found.settings.protocol.episodes} episodes, and latency (×N: on N threads)"
    )
    print_table(("", *conditions, "p50 ms", ""), rows)
    if any(each.machine for each in models):
        results.print("Times compare only within one machine. The report says which timed each.")
    for finding in findings(found):
        results.print(f"{finding.claim}: {finding.verdict}. {finding.evidence}")
    results.print(f"Report: {(folder / REPORT_FILE).resolve().as_uri()}")
