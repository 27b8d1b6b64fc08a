"""The study's conclusions, from the published rows with their numbers replaced."""

import shutil
from pathlib import Path

from msgspec.structs import replace

from steerline.benchmarks.study import conduct, named_protocol
from steerline.benchmarks.study.findings import findings, standings
from steerline.benchmarks.study.results import Settings, StudyFolder, read

PUBLISHED = Path(__file__).parents[2] / "docs/study"


def results_of(*models):
    """Each is (kind, crashes in summer, crashes in each new condition, loss, p50)."""
    published = StudyFolder(PUBLISHED).results(read(PUBLISHED / "study.json", Settings))
    row = published.rows[0]

    def made(number, kind, home, abroad, loss, p50):
        crashes = {"summer": home, "winter": 0}
        scores = {
            name: replace(score, crashes=crashes.get(name, abroad))
            for name, score in row.conditions.items()
        }
        timed = replace(row.latency, p50_ms=p50)
        return replace(
            row,
            architecture=str(number),
            kind=kind,
            conditions=scores,
            validation_loss=loss,
            latency=timed,
        )

    return replace(published, rows=[made(number, *model) for number, model in enumerate(models)])


def kinds_verdict(convolutional, patch_based):
    models = [("convolutional", 0, each, 1, 1) for each in convolutional]
    return findings(results_of(*models, *[("patch-based", 0, each, 1, 1) for each in patch_based]))[
        2
    ].held


def test_the_published_study_gives_the_findings_in_the_docs():
    published = StudyFolder(PUBLISHED).results(read(PUBLISHED / "study.json", Settings))
    page = (PUBLISHED.parent / "study-results.md").read_text()
    for finding in findings(published):
        assert f"| {finding.claim} | {finding.verdict} | {finding.evidence} |" in page


def test_no_difference_holds_only_when_the_models_are_enough_to_show_one():
    assert kinds_verdict([50, 52, 54, 56], [51, 53, 55, 57]) is True
    assert kinds_verdict([2, 4, 6, 150], [140, 152, 160, 170]) is None
    assert kinds_verdict([2, 4, 6, 8], [140, 152, 160, 170]) is False
    assert kinds_verdict([50, 52, 54], [51, 53, 55]) is None


def test_an_under_trained_model_is_no_trade_off_and_supports_no_finding():
    sound = [
        ("convolutional", 0, crashes, 1, p50)
        for crashes, p50 in ((90, 1), (40, 2), (60, 3), (10, 4))
    ]
    results = results_of(*sound, ("convolutional", 1, 0, 9, 0.5))
    assert [each.best_trade_off for each in standings(results)] == [True, True, False, True, False]
    assert standings(results)[-1].note == "under-trained"
    assert [each.held for each in findings(results)[:4]] == [None, True, None, True]


def test_the_published_study_opens_under_the_cpu_preset_and_gives_its_table(tmp_path):
    out = shutil.copytree(PUBLISHED, tmp_path / "cpu", ignore=shutil.ignore_patterns("*.csv"))
    conduct(named_protocol("cpu"), out, None, architectures=["resnet18"])
    assert (out / "table.csv").read_text() == (PUBLISHED / "table.csv").read_text()
    page = (out / "report.html").read_text()
    assert 'convmixer-tiny<br><small class="kept">best trade-off on machine 2<' in page
