import json
import os
import re
import shutil
import socket

import pytest
from painted import command, write_trace

from steerline.traces import frame_caches, read_trace

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")


def assert_refused(finished, message):
    assert finished.returncode == 1
    assert re.search(message, finished.stderr), finished.stderr
    assert "Traceback" not in finished.stderr
    assert not finished.stdout


@needs_strace
def test_the_whole_chain_runs_and_stays_on_loopback(long_trace, tmp_path):
    log = tmp_path / "network.log"
    strace = [
        "strace",
        "-fAqq",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendto,sendmmsg",
        "-o",
        log,
    ]
    # Libraries keep quiet under CI, and once told to; the product must not depend on either.
    as_a_user = ["env", "-u", "CI", "-u", "ORT_DISABLE_TELEMETRY", f"HOME={tmp_path}", *strace]

    def step(*arguments):
        finished = command(*arguments, "--json", cwd=tmp_path, under=as_a_user)
        assert finished.returncode == 0, finished.stderr
        return json.loads(finished.stdout)

    assert step("steerline", "train", "--traces", long_trace, "--steps", 200)["steps"] == 200
    assert step("export-model", "--arch", "steernet")["trained"]
    driven = step(
        "steerline", "drive", "bundles/steernet", "--traces", long_trace, "--episodes", 10
    )
    assert (driven["episodes"], driven["crashes"], driven["controls"]["expert"]) == (10, 0, 0)
    assert {"departures", "steps_per_second"} <= driven.keys()
    timed = step("steerline", "bench", "bundles/steernet", "--frames", 5)
    assert {"p50_ms", "p99_ms", "engine", "precision", "hardware"} <= timed.keys()

    calls = log.read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls))
    assert addresses - {"::1", "::ffff:127.0.0.1"} == {"127.0.0.1"}  # gRPC's spellings of loopback
    assert "htons(53)" not in calls  # nor did it ask a local resolver for a name
    assert not (tmp_path / "intel").exists()  # where OpenVINO's reporter keeps its identifier


def test_mistakes_get_one_message(bundle, untrained, run, long_trace, tmp_path):
    def refused(message, *arguments):
        assert_refused(command(*arguments, cwd=tmp_path), message)

    refused(
        "Did you mean convnext", "steerline", "train", "--arch", "convnex", "--traces", long_trace
    )
    refused(r"\[bold\]x is not a folder", "steerline", "train", "--traces", "[bold]x")
    refused("run of steernet", "export-model", "--arch", "cnn", "--run", run.folder)
    refused("--allow-untrained", "steerline", "serve", untrained.folder, "--port", 0)
    refused("--allow-untrained", "steerline", "drive", untrained.folder, "--traces", long_trace)
    refused(
        "speed must be above zero",
        "steerline",
        "drive",
        bundle.folder,
        "--traces",
        ".",
        "--speed",
        0,
    )
    refused("Name a bundle", "steerline", "bench", run.folder)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused(
            f"Port {port} is in use.*--port", "steerline", "serve", bundle.folder, "--port", port
        )
    assert not list(tmp_path.iterdir())


def test_traces_may_be_a_shells_list_or_a_pattern_before_or_after_the_bundle(
    service, short_trace, other_trace, tmp_path
):
    (tmp_path / "drives").mkdir()
    for trace in (short_trace, other_trace):
        (tmp_path / "drives" / trace.name).symlink_to(trace)
    (tmp_path / "drives/notes.txt").touch()
    for arguments in (
        (service, "--traces", "drives/short", "drives/notes.txt", "drives/other"),
        ("--traces=drives/short", "drives/other", service),
        ("--traces", "drives/*", service),
    ):
        options = ("--length", 250, "--episodes", 1, "--json")
        finished = command("steerline", "drive", *arguments, *options, cwd=tmp_path)
        assert json.loads(finished.stdout)["too_short_traces"] == ["short"], finished.stderr


def test_every_trace_gets_a_sheet_of_its_own(tmp_path):
    write_trace(tmp_path / "drives/a-b/c", 10)
    write_trace(tmp_path / "drives/a/b-c", 11)
    assert command("steerline", "traces", "show", "drives", cwd=tmp_path).returncode == 0
    assert {path.name for path in (tmp_path / "sheets").iterdir()} == {"a-b-c.png", "a-b-c-2.png"}


def test_mishaps_get_one_message(bundle, long_trace, trace_copy, tmp_path):
    def refused(message, shell, *arguments):
        under = ("bash", "-c", f'{shell}; exec "$0" "$@"')
        assert_refused(command("steerline", *arguments, cwd=tmp_path, under=under), message)

    (latin := tmp_path / os.fsdecode(b"stra\xdfe")).symlink_to(bundle.folder)
    refused("not in UTF-8.*Rename", ":", "bench", latin)
    frame_caches([read_trace(long_trace)])
    training = ("train", "--traces", long_trace, "--steps", 2, "--batch-size", 2)
    refused("safetensors cannot be written.*Make room", "ulimit -f 1000", *training)
    pilot = ("pilot", bundle.folder, "--camera", trace_copy / "camera_front.avi", "--speed-from")
    pins = ("--engine", "openvino", "--precision", "float32")
    refused("Standard output is closed", "exec >&-", *pilot, 10, *pins)
    refused("Standard input is closed", "exec <&-", *pilot, "-", *pins)
    os.truncate(trace_copy / "speed.csv", 4 << 30)
    refused("speed.csv, line 302: it has over", ":", "traces", "show", trace_copy)


def test_a_service_that_cannot_start_deletes_no_flight(tmp_path):
    with (earlier := tmp_path / "flight-20260101T000000.000000Z.mcap").open("wb") as file:
        file.truncate(5 * 10**9)
    finished = command("steerline", "serve", "none", "--port", 0, "--record", tmp_path)
    assert_refused(finished, "Name a bundle")
    assert list(tmp_path.iterdir()) == [earlier]


def test_convnext_exports_with_no_other_argument(tmp_path):
    finished = command("export-model", "--arch", "convnext", cwd=tmp_path)
    assert "steerline train --arch convnext" in finished.stderr
    assert not json.loads((tmp_path / "bundles/convnext/manifest.json").read_text())["trained"]
    timed = command(
        "steerline", "bench", "bundles/convnext", "--frames", 3, "--precision", "int8", cwd=tmp_path
    )
    assert "convnext (untrained)" in timed.stdout


def test_the_pilot_loads_nothing_of_benchmarks_or_simulators(bundle, tmp_path):
    video = write_trace(tmp_path / "trace", 10) / "camera_front.avi"
    options = ("--camera", video, "--speed-from", 10, "--record", tmp_path / "flight")
    finished = command("steerline", "pilot", bundle.folder, *options, PYTHONPROFILEIMPORTTIME="1")
    parts = set(re.findall(r"\| +steerline\.(\w+)", finished.stderr))
    assert parts == {"cli", "client", "runtime"}


def test_help_loads_no_heavy_library():
    finished = command("steerline", "--help", PYTHONPROFILEIMPORTTIME="1")
    imported = set(re.findall(r"\| +(\w+)", finished.stderr))
    assert "typer" in imported
    assert not imported & {"torch", "cv2", "numpy", "fastapi", "openvino"}
