import json
import subprocess
import sys

import msgspec
import psutil
import pytest
from PIL import Image

from steerline.benchmarks.peers import RaceSettings, Survey, compare, race, rivals
from steerline.benchmarks.peers.survey import _named
from steerline.runtime import ServiceError
from steerline.runtime.engines import EngineSpec
from steerline.runtime.options import EngineOptions


def timings(**p50):
    rest = {"precision": "int8", "client_cpu": 0, "service_cpu": 0, "idle_cpu": 0, "memory_mb": 0}
    return {
        name.replace("_", "-"): race.Timing(p50_ms=ms, p99_ms=2 * ms, **rest)
        for name, ms in p50.items()
    }


def test_the_best_peer_is_whichever_is_quickest():
    stacks = timings(
        steerline=1, rest=2, grpc=4, no_warm_up=1.5, usual=8, hand_tuned=5, litserve=3, engine=0.1
    )
    assert race.speed_ups(stacks) == {
        "usual_p50": 8,
        "usual_p99": 8,
        "best_peer_p50": 3,
        "rest_p50": 4,
        "grpc_p50": 2,
        "warm_up_p99": 1.5,
    }


def test_the_command_races_every_stack_and_leaves_no_process(bundle, tmp_path):
    command = [sys.executable, "-c", "from steerline.cli.main import steerline; steerline()"]
    command += ["bench", bundle.folder, "--peers", "--frames", "5", "--rate", "200", "--json"]
    command += ["--engine", "openvino", "--precision", "int8", "--plot", tmp_path / "race.png"]
    result = msgspec.json.decode(subprocess.check_output(command), type=race.Comparison)
    assert set(result.stacks) >= set(race.TITLES) - {"litserve", "triton"}
    assert (result.frame_size, result.precision) == ((960, 600), "int8")
    assert result.stacks["usual"].memory_mb > 10
    assert Image.open(tmp_path / "race.png").width == 800
    folder = str(bundle.folder / "model")
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if folder in json.dumps(p.info["cmdline"])
    ]

    def row(trained, ratio):
        return msgspec.structs.replace(result, trained=trained, speed_ups={"usual_p50": ratio})

    surveyed = Survey.of([row(True, 2), row(False, 100), row(True, 8)])
    assert surveyed.trained == {"usual_p50": pytest.approx(4)}
    assert surveyed.untrained == {"usual_p50": pytest.approx(100)}


def test_architectures_may_be_listed_with_commas_as_in_a_study():
    named = _named(["ViT-S, cnn", "all", "steernet-8"])
    assert (named[:2], named[-1], len(named)) == (["vit-s", "cnn"], "steernet-8", 23)


def test_a_peer_that_steers_wrongly_is_not_timed(bundle):
    with pytest.raises(ServiceError, match="off on the probes"):
        race._check_answers("usual", rivals.Rival(lambda view: 0.0, 0), bundle)


def test_a_peer_that_cannot_start_says_why(bundle, tmp_path, monkeypatch):
    (tmp_path / "litserve.py").write_text("raise ImportError('it is broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with (
        pytest.raises(ServiceError, match="it is broken"),
        rivals.started_rival("litserve", bundle, EngineSpec("openvino", "int8"), sys.executable),
    ):
        pass


def test_without_peers_only_the_service_and_the_engine_are_timed(untrained, pinned):
    result = compare(
        untrained.folder,
        RaceSettings(peers=False, frames=3, rate=200, options=EngineOptions(**pinned)),
    )
    assert (list(result.stacks), result.speed_ups) == (["steerline", "engine"], {})
