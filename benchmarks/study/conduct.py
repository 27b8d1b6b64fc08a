"""Running a study: each architecture from its search to its row, and then the report."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from ...runtime.choice import usable_engine
from ...runtime.engines import ENGINES
from ...runtime.errors import EngineError, SteerlineError
from ...runtime.jobs import check_same_job, claimed_job
from ...runtime.manifest import MANIFEST_FILE
from ...runtime.options import EngineOptions
from ...runtime.progress import Progress, silent
from ...traces.cache import frame_caches
from ...traces.roads.conditions import CONDITIONS
from ...train import Recipe
from ...train.models import Architecture
from ...train.models.sizes import Size, size_of
from ...train.sweep import best_trial, final_loss, sweep, trial_name
from ...train.workers import Workers
from ..demo import TRAINED_IN
from ..peers import RaceSettings, compare
from ..peers.rivals import HAND_TUNED, USUAL
from . import tasks
from .estimate import Estimate, estimate_work
from .figures import SAMPLES_FILE, draw_samples
from .protocol import Protocol, kind_of
from .report import write_study
from .results import SETTINGS_FILE, Results, Row, Search, Settings, StudyFolder, read
from .traces import StudyTraces, generate_drives

_log = logging.getLogger(__name__)


def conduct(
    protocol: Protocol,
    out: str | Path,
    workers: Workers,
    *,
    architectures: Sequence[str] = (),
    traces: str | Path | None = None,
    progress: Progress = silent,
) -> Results:
    """The same call goes on where it was. `out` may gain further architectures later."""
    folder, chosen = StudyFolder(Path(out).resolve()), protocol.chosen(architectures)
    settings, drives = _settings(protocol, traces, folder)
    protocol = msgspec.structs.replace(protocol, recipe=settings.protocol.recipe)
    if _lacking(protocol, folder, chosen):
        _check_engine(protocol)
    with claimed_job(Path(out, SETTINGS_FILE), settings):
        lacking, failures = _lacking(protocol, folder, chosen), []
        _log.info("%s", estimate_work(protocol, lacking, len(settings.tested_in), folder, workers))
        if lacking:
            drives = drives or generate_drives(protocol.roads, folder.traces, progress)
            # Decoded once, and not in every worker; and held open, so that none is evicted.
            _held = frame_caches(drives.training_traces, progress)
            drives.check_tests_unseen(progress)
            draw_samples(drives, folder.path / SAMPLES_FILE, progress)
            # Timing needs an idle machine. Batches keep the workers busy, and still finish rows early.
            size = 2 * max(workers.cores, workers.gpus)
            for first in range(0, len(lacking), size):
                units = [
                    _Unit(each, size_of(each, protocol.recipe), protocol, drives, folder, workers)
                    for each in lacking[first : first + size]
                ]
                workers.each([partial(unit.attempt, unit.score) for unit in units])
                for unit in units:
                    unit.attempt(partial(unit.time, progress))
                failures += [unit.architecture.name for unit in units if unit.failed]
                write_study(folder.results(settings), folder.path)
        results = folder.results(settings)
        if not lacking:
            write_study(results, folder.path)
    if failures:
        raise SteerlineError(
            f"There is no whole row for {', '.join(failures)}; the reasons are above. Whatever "
            f"finished is kept in {out}, and the same command goes on from there."
        )
    return results


def estimate(
    protocol: Protocol,
    out: str | Path,
    workers: Workers,
    *,
    architectures: Sequence[str] = (),
    traces: str | Path | None = None,
) -> Estimate:
    """For what `conduct` would still have to do."""
    folder, saved = StudyFolder(Path(out)), Path(out, SETTINGS_FILE)
    settings = _settings(protocol, traces, folder)[0]
    if saved.exists():
        check_same_job(saved, settings)
    if lacking := _lacking(protocol, folder, protocol.chosen(architectures)):
        _check_engine(protocol)
    return estimate_work(protocol, lacking, len(settings.tested_in), folder, workers)


def _check_engine(protocol: Protocol) -> None:
    engine = usable_engine(protocol.engine)
    if protocol.precision not in (None, *engine.precisions()):
        raise EngineError(
            f"{engine.name} cannot run {protocol.precision} here. "
            f"Choose from: {', '.join(engine.precisions())}."
        )


def _settings(
    protocol: Protocol, traces: str | Path | None, folder: StudyFolder
) -> tuple[Settings, StudyTraces | None]:
    if saved := read(folder.path / SETTINGS_FILE, Settings):
        protocol = protocol.as_begun(saved.protocol)
    drives = None if traces is None else StudyTraces.open(Path(traces))
    settings = Settings(
        protocol=protocol,
        trained_in=tuple(drives.training) if drives else TRAINED_IN,
        tested_in=tuple(drives.test if drives else CONDITIONS),
        traces=drives.fingerprints() if drives else None,
    )
    return settings, drives


def _lacking(
    protocol: Protocol, folder: StudyFolder, chosen: Sequence[Architecture]
) -> list[Architecture]:
    return [
        each
        for each in chosen
        if not ((row := folder.row(each)) and row.whole)
        or (protocol.searches(each.name) and not folder.search(each))
    ]


@dataclass
class _Unit:
    """One architecture. It waits here while the workers do its work."""

    architecture: Architecture
    size: Size
    protocol: Protocol
    drives: StudyTraces
    folder: StudyFolder
    workers: Workers
    failed: bool = False

    def attempt(self, stage: Callable[[], None]) -> None:
        """One architecture's trouble must not cost the others their hours."""
        try:
            if not self.failed:
                stage()
        except (SteerlineError, OSError) as problem:
            self.failed = True
            _log.warning("%s: %s", self.architecture.name, problem)

    def score(self) -> None:
        beside = [self._search] if self.architecture.name in self.protocol.also_searched else []
        self.workers.each([self._keep_row, *beside])

    def _keep_row(self) -> None:
        architecture, recipe = self.architecture, self.protocol.recipe_for(self.architecture)
        if not self.protocol.learning_rates:
            recipe = best_trial(self._search().trials).applied_to(recipe)
        row, bundle = self.folder.row(architecture), self.folder.bundle(architecture)
        # Only the rows may have been kept, and one that is not timed yet needs its bundle.
        if not row or not (row.whole or (bundle / MANIFEST_FILE).exists()):
            self.folder.keep(architecture, self._row(recipe))

    @property
    def _training(self) -> list[Path]:
        return [trace.folder for trace in self.drives.training_traces]

    def _search(self) -> Search:
        if earlier := self.folder.search(self.architecture):
            return earlier
        name, out = self.architecture.name, self.folder.runs(self.architecture) / "search"
        trials = sweep(name, self._training, out, self.protocol.recipe, workers=self.workers)
        search = Search(
            architecture=name,
            kind=kind_of(self.architecture),
            trials=[msgspec.structs.replace(each, run=Path(each.run).name) for each in trials],
        )
        self.folder.keep(self.architecture, search)
        return search

    def _row(self, recipe: Recipe) -> Row:
        architecture, name = self.architecture, self.architecture.name
        runs, bundle = self.folder.runs(architecture), self.folder.bundle(architecture)
        run = (runs if self.protocol.learning_rates else runs / "search") / trial_name(recipe)
        loss = self.workers.run(
            partial(final_loss, name, self._training, run, recipe), name, gpu=True
        )
        row = Row(
            architecture=name,
            kind=kind_of(architecture),
            parameters=self.size.parameters,
            multiply_adds=self.size.multiply_adds,
            recipe=recipe,
            validation_loss=loss,
        )
        if loss is None:
            _log.warning("%s diverged", name)
            return row
        _log.info("%s is trained, with a validation loss of %.3g", name, loss)
        on_gpu = ENGINES[self.protocol.engine].on_gpu
        pinned = self.workers.run(
            partial(tasks.export, run, bundle, self.protocol), name, gpu=on_gpu
        )
        _log.info("%s passed the gate, and drives as %s", name, pinned[0])
        drives = [
            partial(
                self.workers.run,
                partial(
                    tasks.drive_condition,
                    bundle,
                    pinned,
                    [trace.folder for trace in traces],
                    self.folder.driven(architecture, condition),
                    self.protocol,
                ),
                f"{name}, {condition}",
                gpu=on_gpu,
            )
            for condition, traces in self.drives.test.items()
        ]
        driven = dict(zip(self.drives.test, self.workers.each(drives), strict=True))
        conditions = {condition: each.score for condition, each in driven.items()}
        crashes = (f"{score.crashes} in {condition}" for condition, score in conditions.items())
        _log.info("%s crashes: %s", name, ", ".join(crashes))
        return msgspec.structs.replace(
            row, model=next(iter(driven.values())).model, conditions=conditions
        )

    def time(self, progress: Progress) -> None:
        """Always on this machine, so that the rows can be compared."""
        row = self.folder.row(self.architecture)
        if row and row.model and not row.latency:
            settings = RaceSettings(
                only=(USUAL, HAND_TUNED),
                frames=self.protocol.timed_frames,
                options=EngineOptions(engine=row.model.engine, precision=row.model.precision),
            )
            latency = compare(
                self.folder.bundle(self.architecture),
                settings,
                lambda _, *counts: progress(f"Timing {row.architecture}", *counts),
            )
            if latency.checksum != row.model.checksum:
                raise SteerlineError("Its bundle is not the one that drove. Delete its row.")
            self.folder.keep(self.architecture, msgspec.structs.replace(row, latency=latency))
