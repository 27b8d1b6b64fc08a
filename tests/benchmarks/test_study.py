import csv
import shutil
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pytest
from painted import command, write_trace
from two_nodes import two_nodes

from steerline.benchmarks.study import PAPER_ARCHITECTURES, conduct, estimate, named_protocol, tasks
from steerline.benchmarks.study.protocol import kind_of
from steerline.benchmarks.study.results import StudyFolder
from steerline.benchmarks.study.traces import StudyTraces
from steerline.runtime import Bundle, BundleError, SteerlineError, parity
from steerline.runtime.jobs import claimed_job
from steerline.runtime.progress import silent
from steerline.traces.params import read_params, write_params
from steerline.train import named_recipe
from steerline.train.models import find_architecture
from steerline.train.workers import InProcess

HOSTILE = "=<b>$dusk$"
SMALL = find_architecture("steernet-8")
# As the paper's preset is: the search's best trial drives.
PROTOCOL = msgspec.structs.replace(
    named_protocol("paper", episodes=4),
    architectures=(SMALL.name,),
    recipe=named_recipe("paper", steps=40, batch_size=8),
    timed_frames=3,
)


@pytest.fixture(scope="module")
def traces(long_trace, other_trace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drives")
    shutil.copytree(long_trace, folder / "Train/Day/a")
    shutil.copytree(other_trace, folder / "test/day/b")
    write_trace(folder / "test" / HOSTILE, 150, flat=True)
    return folder


@pytest.fixture(scope="module")
def studied(traces, tmp_path_factory):
    out = tmp_path_factory.mktemp("studies") / "mine"
    return out, conduct(PROTOCOL, out, InProcess(), traces=traces)


def test_the_presets_cover_the_papers_nine_and_twelve():
    kinds = [kind_of(find_architecture(name)) for name in PAPER_ARCHITECTURES]
    assert kinds == ["convolutional"] * 9 + ["patch-based"] * 12
    cpu = named_protocol("CPU")
    assert {find_architecture(name).family for name in cpu.architectures} == {*cpu.learning_rates}
    assert all(map(named_protocol("paper").searches, PAPER_ARCHITECTURES))
    assert [each.name for each in cpu.chosen(["ViT-S, cnn", "vit-s"])] == ["vit-s", "cnn"]


def test_a_row_is_the_best_trials_bundle_driven_and_timed_as_one_pinned_file(studied):
    out, results = studied
    (row,), (search,) = results.rows, results.searches
    assert row.validation_loss == min(trial.validation_loss for trial in search.trials)
    manifest = Bundle.open(out / "bundles" / SMALL.name).manifest
    assert msgspec.convert(manifest.provenance.recipe, type(row.recipe)) == row.recipe
    assert (manifest.following, manifest.frame_rate) == (None, 30)
    served = manifest.checksums[manifest.variant(row.model.precision).file]
    assert row.model.checksum == row.latency.checksum == served
    assert (row.latency.engine, row.latency.precision) == ("openvino", row.model.precision)
    assert list(row.conditions) == ["day", HOSTILE]
    assert [score.controls.expert for score in row.conditions.values()] == [0, 0]
    assert row.conditions[HOSTILE].crashes == row.conditions[HOSTILE].controls.straight > 0


def test_a_precision_that_passed_the_gate_but_fails_the_probes_is_not_pinned(
    run, bundle_copy, tmp_path, monkeypatch
):
    monkeypatch.setenv("STEERLINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(parity, "MAX_RMS_SHARE", 1e-9)
    assert tasks.export(run.folder, bundle_copy, PROTOCOL, silent)[0] == "float32"


def test_a_conditions_name_stays_text(studied):
    out, _ = studied
    cells = np.ravel(list(csv.reader((out / "table.csv").read_text().splitlines())))
    assert f"crashes_{HOSTILE}" in cells
    assert not any(cell.startswith("=") for cell in cells)
    page = (out / "report.html").read_text()
    assert "=&lt;b&gt;$dusk$" in page
    assert HOSTILE not in page


def test_the_rows_alone_give_the_report_with_no_work(studied, traces, tmp_path):
    out, results = studied
    heavy = shutil.ignore_patterns("runs", "bundles", "driven", "*.csv", "*.html")
    kept = shutil.copytree(out, tmp_path / "kept", ignore=heavy)
    assert conduct(PROTOCOL, kept, None, traces=traces) == results
    assert (kept / "table.csv").read_text() == (out / "table.csv").read_text()


def test_a_failed_architecture_costs_the_others_nothing(studied, traces, tmp_path, monkeypatch):
    def refuse(*_):
        raise BundleError("It does not match.")

    out = shutil.copytree(studied[0], tmp_path / "study")
    monkeypatch.setattr(tasks, "export", refuse)
    results, small = studied[1], StudyFolder(out).row(SMALL)
    StudyFolder(out).keep(SMALL, msgspec.structs.replace(small, latency=None))
    other = find_architecture("steernet-12")
    StudyFolder(out).keep(other, results.searches[0])
    with pytest.raises(SteerlineError, match="no whole row for steernet-12;"):
        conduct(PROTOCOL, out, InProcess(), architectures=[other.name, SMALL.name], traces=traces)
    assert StudyFolder(out).row(SMALL).latency


def test_other_settings_other_traces_and_a_second_study_leave_the_folder_alone(
    studied, traces, tmp_path
):
    out, _ = studied
    for call, protocol, given in (
        (estimate, PROTOCOL, None),
        (conduct, msgspec.structs.replace(PROTOCOL, episodes=5), traces),
    ):
        with pytest.raises(
            SteerlineError, match=r"other settings \((episodes is 4, not 5|in trained_in)"
        ):
            call(protocol, out, None, traces=given)
    recalibrated = shutil.copytree(traces, tmp_path / "drives")
    for path in recalibrated.glob("**/params.xml"):
        camera, vehicle = read_params(path)
        write_params(path, msgspec.structs.replace(camera, mount_height=1.01), vehicle)
    with pytest.raises(SteerlineError, match="other settings"):
        conduct(PROTOCOL, out, None, traces=recalibrated)
    (begun := tmp_path / "begun").mkdir()
    shutil.copy(out / "study.json", begun)
    with (
        claimed_job(begun / "study.json", studied[1].settings),
        pytest.raises(SteerlineError, match="running in"),
    ):
        conduct(PROTOCOL, begun, None, traces=traces)
    assert (begun / "study.json").exists()


@pytest.mark.parametrize("call", [estimate, conduct])
def test_an_estimate_refuses_what_the_study_would(call, tmp_path):
    with pytest.raises(SteerlineError, match="names no architecture"):
        call(PROTOCOL, tmp_path, None, architectures=["", " ,"])
    with pytest.raises(SteerlineError, match="onnxruntime cannot run bfloat16"):
        call(named_protocol("smoke", engine="onnxruntime", precision="bfloat16"), tmp_path, None)


def test_a_recipes_file_overrides_the_presets_budget(tmp_path):
    (tmp_path / "r.toml").write_text("learning_rate = 0.02\nbatch_size = 8")
    recipe = named_protocol("cpu", recipe=tmp_path / "r.toml").recipe_for(SMALL)
    assert (recipe.name, recipe.learning_rate, recipe.batch_size, recipe.steps) == (
        "robust",
        0.02,
        8,
        1000,
    )


def test_a_recipes_file_overrides_it_with_the_recipes_own_defaults_too(tmp_path):
    (tmp_path / "r.toml").write_text('name = "paper"\nsteps = 600_000\nlearning_rate = 0.001')
    recipe = named_protocol("cpu", recipe=tmp_path / "r.toml").recipe_for(
        find_architecture("vit-s")
    )
    assert (recipe.steps, recipe.learning_rate) == (600_000, 0.001)


def test_a_new_architecture_and_family_leave_a_study_open(tmp_path):
    out = shutil.copytree(Path(__file__).parents[2] / "docs/study", tmp_path / "study")
    program = """if True:
        import sys
        from steerline.train.models import registry
        registry.register(registry.Architecture("toy", "toy", None))
        registry.FAMILY_RATES["toy"] = 0.5
        from steerline.benchmarks.study import conduct, named_protocol
        print(len(conduct(named_protocol("cpu"), sys.argv[1], None).rows))
    """
    assert subprocess.check_output([sys.executable, "-c", program, out], text=True) == "21\n"


def test_a_test_drive_that_is_training_road_in_another_video_is_refused(
    traces, short_trace, tmp_path
):
    folder = shutil.copytree(traces, tmp_path / "drives")
    shutil.copytree(short_trace, folder / "test/day/again")
    with pytest.raises(SteerlineError, match="again shows a drive that is also under train"):
        StudyTraces.open(folder).check_tests_unseen(silent)


def test_traces_that_would_spoil_the_study_are_refused_before_it_starts(traces, tmp_path):
    folder = shutil.copytree(traces, tmp_path / "drives")
    with pytest.raises(SteerlineError, match="DIR/train/CONDITION"):
        StudyTraces.open(folder / "test")
    write_trace(folder / "test/fog", 50)
    with pytest.raises(SteerlineError, match=r"fog is long enough"):
        StudyTraces.open(folder)
    shutil.copytree(folder / "Train/Day/a", folder / "test/day/copy")
    with pytest.raises(SteerlineError, match="same drive as"):
        StudyTraces.open(folder)
    shutil.rmtree(folder / "test/day")
    with pytest.raises(SteerlineError, match="has learnt to drive"):
        StudyTraces.open(folder)


SMOKE = ("study", "--preset", "smoke", "--jobs", "2", "--out")


def started(out, *more):
    return subprocess.Popen([Path(sys.executable).parent / "steerline", *SMOKE, out, *more])


def wait_for(process, out, pattern, count=1):
    while len(list(out.glob(pattern))) < count:
        assert process.poll() is None
        time.sleep(0.05)


@pytest.fixture(scope="module")
def smoke_table(tmp_path_factory):
    out = tmp_path_factory.mktemp("studies") / "smoke"
    finished = command("steerline", *SMOKE, out)
    assert finished.returncode == 0, finished.stderr
    assert finished.stderr.startswith("2 architectures to do, in roughly"), finished.stderr
    return (out / "table.csv").read_text()


@pytest.mark.slow
def test_the_smoke_preset_killed_twice_gives_the_same_table(smoke_table, tmp_path):
    out = tmp_path / "killed"
    for pattern in ("runs/mixer-tiny/*/checkpoint.safetensors", "driven/mixer-tiny/[!.]*.json"):
        with started(out) as process:
            wait_for(process, out, pattern)
            family = psutil.Process(process.pid).children(recursive=True)
            process.kill()
        psutil.wait_procs(family, timeout=30)
        assert not [each for each in family if each.is_running() and each.status() != "zombie"]
        assert not (out / "rows/mixer-tiny.json").exists()
    assert command("steerline", *SMOKE, out).returncode == 0
    assert (out / "table.csv").read_text() == smoke_table


@pytest.mark.slow
def test_the_smoke_preset_gives_the_same_table_on_a_cluster_that_loses_a_node(
    smoke_table, tmp_path
):
    out = tmp_path / "ray"
    with two_nodes() as (address, kill), started(out, "--ray", address) as process:
        wait_for(process, out, "runs/**/checkpoint.safetensors", 2)
        kill()
        assert process.wait() == 0
    assert (out / "table.csv").read_text() == smoke_table
