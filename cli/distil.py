"""steerline distil"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .console import print_json, print_table, progress_bars, results
from .options import Json, StudentRecipe


def distil(
    run: Annotated[Path, Argument(help="The teacher: a folder that `steerline train` wrote.")],
    budget_ms: Annotated[
        float, Option(help="For frame in to command out, at p99, on this machine.")
    ],
    out: Annotated[Path | None, Option(metavar="RUN", help="By default RUN-student.")] = None,
    test_traces: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Where to compare the two. By default on the held-out road."),
    ] = None,
    episodes: Annotated[int, Option(help="In each condition.")] = 100,
    traces: Annotated[
        list[Path] | None, Option(metavar="DIR", help="The teacher's traces, if they have moved.")
    ] = None,
    *,
    recipe: StudentRecipe,
    as_json: Json = False,
) -> None:
    """Teach the largest student that meets a latency budget, and drive it beside its teacher."""
    from ..benchmarks import distillation
    from ..runtime.errors import RunError
    from ..train import Run

    teacher, name = Run.open(run), run.resolve().name
    folder = out or run.resolve().with_name(f"{name}-student")
    bundle = Path("bundles", folder.resolve().name)
    with progress_bars() as progress:
        result = distillation.distil(
            teacher,
            budget_ms,
            folder,
            bundle,
            recipe,
            traces=traces or (),
            test_traces=test_traces or (),
            teacher_bundle=Path("bundles", name),
            episodes=episodes,
            progress=progress,
        )
    if as_json:
        print_json(result)
    else:
        latency, taught = result.latency, result.teacher.conditions
        results.print(
            f"{latency.architecture}: p50 {latency.p50_ms:.2f} ms, p99 {latency.p99_ms:.2f} ms"
        )
        rows = [
            (
                name,
                own.episodes,
                own.crashes,
                taught[name].crashes,
                own.controls.expert,
                own.controls.straight,
            )
            for name, own in result.student.conditions.items()
        ]
        print_table(("crashes", "episodes", "student", "teacher", "expert", "straight"), rows)
    if result.shortfall:
        raise RunError(
            f"Nothing meets {budget_ms:g} ms and drives as well: {result.shortfall}. It is kept in "
            f"{folder}. Try a larger --budget-ms or more --steps, with a new --out."
        )
    if not as_json:
        results.print(f"Next: steerline serve {shlex.quote(str(bundle))}")
