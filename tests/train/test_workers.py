import functools
import importlib.util
import os
import re
import shutil
import signal
import socket
import threading
import time

import psutil
import pytest
import torch
from painted import command
from two_nodes import two_nodes

from steerline.runtime.errors import MissingExtraError, SteerlineError
from steerline.train.cluster import ray_workers
from steerline.train.workers import local_workers


def test_a_task_gets_one_thread_and_the_workers_outlive_its_error_and_its_death(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # or it would inherit the suite's one thread

    def refuse(progress):
        raise MissingExtraError("ray", "ray")

    with local_workers(1) as workers:
        with pytest.raises(SteerlineError, match="ray is not installed"):
            workers.run(refuse, "a task")
        with pytest.raises(SteerlineError, match=r"a task was killed.*--jobs"):
            workers.run(lambda _: os.kill(os.getpid(), signal.SIGKILL), "a task")
        assert workers.run(lambda _: torch.get_num_threads(), "a task") == 1

        def grow(progress):
            torch.kept = torch.ones(10**8)
            time.sleep(1.1)  # loky looks at the memory once a second
            return os.getpid()

        assert workers.run(grow, "a task") == workers.run(lambda _: os.getpid(), "a task")


def test_a_task_on_a_killed_node_starts_again_on_the_other(tmp_path):
    def task(number, progress):
        (tmp_path / f"{number}-{os.getpid()}").touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.05)
        return number

    def kill_when_both_work():
        while len(list(tmp_path.glob("?-*"))) < 2:
            time.sleep(0.05)
        working = [psutil.Process(int(path.name[2:])) for path in tmp_path.glob("?-*")]
        kill()
        while all(each.is_running() and each.status() != "zombie" for each in working):
            time.sleep(0.05)
        (tmp_path / "go").touch()

    with two_nodes() as (address, kill), ray_workers(address, tmp_path) as workers:
        with pytest.raises(SteerlineError, match="storage that every node has"):
            workers.run(lambda _: None, "a task")
        (tmp_path / "sweep.json").touch()
        threading.Thread(target=kill_when_both_work, daemon=True).start()
        jobs = [
            functools.partial(workers.run, functools.partial(task, n), "a task") for n in (0, 1)
        ]
        assert workers.each(jobs) == [0, 1]
    assert len(list(tmp_path.glob("?-*"))) == 3


def test_on_ray_a_gpus_task_gets_a_new_process_and_other_tasks_see_no_gpu():
    """CUDA reads which GPU it may use once in a process's life, and holds memory there."""

    def task(progress):
        return os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES")

    with two_nodes(gpus=2) as (address, _), ray_workers(address, None) as workers:
        first, second, plain = (workers.run(task, "a task", gpu=gpu) for gpu in (True, True, False))
    assert {first[1], second[1]} <= {"0", "1"}
    assert first[0] != second[0]
    assert plain[1] == ""


@pytest.mark.gpu
@pytest.mark.parametrize("start", [local_workers, functools.partial(ray_workers, "local", None)])
def test_only_a_task_that_asks_for_a_gpu_has_one(start):
    with start(1) as workers:
        seen = [
            workers.run(lambda _: torch.cuda.device_count(), "a task", gpu=gpu)
            for gpu in (False, True, False)
        ]
    assert seen == [0, 1, 0]


@pytest.mark.parametrize("start", [local_workers, functools.partial(ray_workers, "local", None)])
def test_workers_import_nothing_from_the_working_folder(start, tmp_path, monkeypatch):
    for name in ("random", "socket", "mine"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('mine')")
    monkeypatch.chdir(tmp_path)
    with start(1) as workers:
        assert workers.run(lambda _: importlib.util.find_spec("mine"), "a task") is None


def test_an_address_where_no_cluster_listens_is_refused_at_once(tmp_path):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{held.getsockname()[1]}", "head"):
            with (
                pytest.raises(SteerlineError, match="No Ray cluster"),
                ray_workers(address, tmp_path),
            ):
                pass


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
@pytest.mark.slow
def test_a_sweep_on_ray_stays_on_loopback_and_gives_the_table_that_it_gives_alone(
    long_trace, tmp_path
):
    log = tmp_path / "network.log"
    strace = [
        "strace",
        "-fqq",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendto,sendmmsg",
        "-o",
        log,
    ]
    sweep = (
        "steerline",
        "sweep",
        "--traces",
        long_trace,
        "--steps",
        10,
        "--batch-size",
        4,
        "--out",
    )
    on_ray = command(
        *sweep,
        tmp_path / "ray",
        "--ray",
        "--json",
        under=strace,
        HOME=str(tmp_path),
        OMP_NUM_THREADS="2",
    )
    assert on_ray.stdout.startswith("{"), on_ray.stderr
    command(*sweep, tmp_path / "alone", OMP_NUM_THREADS="1")
    assert (tmp_path / "ray/sweep.csv").read_text() == (tmp_path / "alone/sweep.csv").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', log.read_text()))
    assert addresses - {"::1", "::ffff:127.0.0.1"} == {"127.0.0.1"}
    assert "htons(53)" not in log.read_text()
