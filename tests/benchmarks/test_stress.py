"""That every trial runs and is counted. How long anything takes is for the command to show."""

import json

from painted import command

from steerline.benchmarks.timing.stress.floods import LOADS

PINS = ("--engine", "openvino", "--precision", "float32")


def test_every_trial_runs_beside_a_file_named_like_a_module(bundle, tmp_path):
    for name in ("random", "socket", "signal"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('mine')")
    short = ("--frames", 50, "--minutes", 0, "--flood-seconds", 0)
    finished = command("steerline", "stress", bundle.folder, *short, *PINS, "--json", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    result = json.loads(finished.stdout)
    for transport in ("local", "rest", "grpc"):
        shown = {
            f["event"]: f["frames_to_show"] for f in result["faults"] if f["transport"] == transport
        }
        assert shown["killed"] == 1
        assert None not in (shown["running"], shown["stopped"], shown["restarted"])
        floods = [flood for flood in result["floods"] if flood["transport"] == transport]
        assert [(flood["load"], flood["frames"]) for flood in floods] == [(x, 1) for x in LOADS]
        assert floods[-1]["load_requests"] >= 16
    assert (result["endurance"]["frames"], len(result["endurance"]["service_megabytes"])) == (
        50,
        10,
    )
