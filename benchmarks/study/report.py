"""A study's table as CSV, and its page."""

import base64
from pathlib import Path

from ...runtime.storage import write_csv
from ..pages import write_page
from ..peers.rivals import USUAL
from . import figures
from .findings import Standing, findings, standings
from .protocol import recipe_changes
from .results import Results

REPORT_FILE, TABLE_FILE, LATENCY_FILE = "report.html", "table.csv", "latency.csv"


def write_study(results: Results, folder: Path) -> None:
    """The table depends on no clock, so the same study gives the same file."""
    models = standings(results)
    write_csv(folder / TABLE_FILE, [_scores(each, results) for each in models])
    write_csv(folder / LATENCY_FILE, [_timing(each) for each in models if each.row.latency])
    abroad = [each for each in models if each.unseen_episodes]
    pictures = {"samples": folder / figures.SAMPLES_FILE}
    if abroad:
        pictures["loss"] = folder / "loss.png"
        figures.draw_loss_against_crashes(abroad, pictures["loss"])
    if results.searches:
        pictures["searches"] = folder / "searches.png"
        unsound = {each.row.architecture for each in models if not each.sound}
        figures.draw_searches(results.searches, unsound, pictures["searches"])
    machines: dict[str, list[Standing]] = {}
    for each in abroad:
        if each.row.latency:
            machines.setdefault(str(each.row.latency.hardware), []).append(each)
    for machine, timed in machines.items():
        number = timed[0].machine
        pictures[machine] = folder / (f"latency-{number}.png" if number > 1 else "latency.png")
        figures.draw_latency_against_crashes(timed, pictures[machine])
    write_page(
        "study/report.html",
        folder / REPORT_FILE,
        settings=results.settings,
        changes={
            name: value
            for name, value in recipe_changes(results.settings.protocol.recipe).items()
            if name != "steps"
        },
        models=models,
        findings=findings(results),
        machines=machines,
        usual=USUAL,
        pictures={name: _embedded(path) for name, path in pictures.items() if path.exists()},
    )


def _embedded(path: Path) -> str:
    kind = "png" if path.suffix == ".png" else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _scores(model: Standing, results: Results) -> dict[str, object]:
    row = model.row
    cells: dict[str, object] = {
        "architecture": row.architecture,
        "kind": row.kind,
        "status": "sound" if model.sound else model.note,
        "parameters": row.parameters,
        "multiply_adds": row.multiply_adds,
        "steps": row.recipe.steps,
        "learning_rate": row.recipe.learning_rate,
        "weight_decay": row.recipe.weight_decay,
        "dropout": row.recipe.dropout,
        "validation_loss": row.validation_loss and f"{row.validation_loss:.4g}",
        "episodes": results.settings.protocol.episodes,
    }
    if row.model:
        cells |= {name: getattr(row.model, name) for name in ("engine", "precision", "checksum")}
    for condition, score in row.conditions.items():
        low, high = score.crash_rate_interval
        measures = {
            "crashes": score.crashes,
            "rate_low": f"{low:.3f}",
            "rate_high": f"{high:.3f}",
            "departures": score.departures,
            "expert": score.controls.expert,
            "straight": score.controls.straight,
        }
        # The user's name comes second, where no spreadsheet takes it for a formula.
        cells |= {f"{measure}_{condition}": value for measure, value in measures.items()}
    return cells


def _timing(model: Standing) -> dict[str, object]:
    timed = model.row.latency
    assert timed is not None
    return {
        "architecture": timed.architecture,
        "best_trade_off": model.best_trade_off,
        "engine": timed.engine,
        "precision": timed.precision,
        "threads": timed.threads,
        **{
            f"{stack}_{measure}": f"{getattr(timing, measure):.3f}"
            for stack, timing in timed.stacks.items()
            for measure in ("p50_ms", "p99_ms")
        },
        "frames": timed.frames,
        "machine": timed.hardware,
    }
