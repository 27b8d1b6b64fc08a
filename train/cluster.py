"""Workers on Ray. Needs the `ray` extra."""

import contextlib
import logging
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from ..runtime.errors import SteerlineError
from ..runtime.storage import CACHE_VARIABLE, cache_folder
from ..runtime.wording import first_line
from .workers import ONE_THREAD, Result, Task, Workers, jobs_here, perform

LOCAL = "local"  # Ray's name for a new cluster on this machine
_RETRIES = 5  # for a task whose process or node dies
_CONNECT_TIMEOUT = 5.0  # s
_HIDE_GPUS = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1"}  # from a task that was given none
# A task's lines name it already, and Ray would take two tasks' progress for one repeated line.
_PLAIN_LINES = {
    "RAY_DEDUP_LOGS": "0",
    "RAY_COLOR_PREFIX": "0",
    "RAY_DISABLE_WORKER_LOG_PREFIX": "1",
}

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def private_ray(*, loopback: bool) -> Iterator[Any]:
    """Ray, reporting nothing. With `loopback`, the nodes that it starts listen nowhere else."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Its switch for clusters on laptops: without it, 127.0.0.1 is replaced by the outward address.
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if loopback else {}
    with mock.patch.dict(os.environ, settings | _PLAIN_LINES):
        import ray
        from ray._private import node, ray_constants

        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", not loopback),
            # With no dashboard, all that this server does is gather usage figures. Even with the
            # reports off, it asks each cloud's metadata address where it is running.
            mock.patch.object(node.Node, "start_api_server"),
        ):
            yield ray


class _RayWorkers(Workers):
    def __init__(self, ray: Any, out: Path | None) -> None:
        self._ray, self._out = ray, out
        # By whether it has a GPU. CUDA stays on the first GPU that a process uses, so such a task
        # ends its process. It claims no core, or those that want only cores would keep the GPU idle.
        self._perform = {
            False: ray.remote(num_cpus=1, max_retries=_RETRIES)(_perform_on_node),
            True: ray.remote(num_cpus=0, num_gpus=1, max_calls=1, max_retries=_RETRIES)(
                _perform_on_node
            ),
        }

    @property
    def cores(self) -> int:  # type: ignore[override]
        return max(1, int(self._ray.cluster_resources().get("CPU", 0)))

    @property
    def gpus(self) -> int:  # type: ignore[override]
        return int(self._ray.cluster_resources().get("GPU", 0))

    def run(self, task: Task[Result], label: str, *, gpu: bool = False) -> Result:
        placed = self._perform[gpu and self.gpus > 0].options(name=label)
        failures = self._ray.exceptions
        try:
            result: Result = self._ray.get(placed.remote(task, label, self._out))
        except failures.RayTaskError as error:
            raise error.cause from (None if isinstance(error.cause, SteerlineError) else error)
        except failures.RayError as error:
            raise SteerlineError(f"Ray lost {label}: {first_line(error)}.") from None
        return result


def _perform_on_node(task: Task[Result], label: str, out: Path | None) -> Result:
    # A job writes its settings there before its first task.
    if out and not any(out.glob("*.json")):
        raise SteerlineError(
            f"The node {socket.gethostname()} cannot see {out}. Put --out and the traces "
            "on storage that every node has at the same path."
        )
    return perform(task, label)


@contextlib.contextmanager
def ray_workers(address: str, out: str | Path | None, jobs: int | None = None) -> Iterator[Workers]:
    """`address` is a head's HOST:PORT, "auto", or "local". Every node must see `out`."""
    host = address.rpartition(":")[0]
    if address not in (LOCAL, "auto"):
        _check_listening(address)
    alone = {"num_cpus": jobs_here(jobs), "include_dashboard": False}
    with (
        private_ray(loopback=address == LOCAL or host in ("127.0.0.1", "localhost")) as ray,
        contextlib.redirect_stdout(sys.stderr),  # what nodes print is no part of a result
    ):
        folder, environment = Path.cwd(), ONE_THREAD | _HIDE_GPUS
        if address == LOCAL:
            environment |= {CACHE_VARIABLE: str(cache_folder("").absolute())}
        try:
            os.chdir(folder.anchor)  # Ray's workers import from wherever it is started
            ray.init(
                address,
                logging_level=logging.ERROR,
                runtime_env={"env_vars": environment},
                **(alone if address == LOCAL else {}),
            )
        except (ConnectionError, RuntimeError) as problem:
            raise SteerlineError(
                f"Ray cannot be reached at {address}: {first_line(problem)}."
            ) from None
        finally:
            os.chdir(folder)
        try:
            workers = _RayWorkers(ray, Path(out).resolve() if out else None)
            _log.info("Ray has %d cores and %d GPUs", workers.cores, workers.gpus)
            yield workers
        finally:
            ray.shutdown()


def _check_listening(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT).close()
    except (OSError, ValueError, OverflowError):
        raise SteerlineError(
            f"No Ray cluster answers at {address}. Give the HOST:PORT that `ray start --head` "
            "printed, or --ray alone to start one here."
        ) from None
