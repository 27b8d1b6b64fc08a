"""How long `steer` takes while the service is stopped, killed and started again."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import msgspec

from ....client import RemoteDriver, connect
from ....client.deadline import FRAME_SHARE
from ....client.wire import TRANSPORTS, Description
from ....runtime.pacing import FRAME_RATE
from ....server import ServiceSettings, launched
from ..latency import steer_paced

DEADLINE = FRAME_SHARE / FRAME_RATE  # s; what the default comes to for a quick service
_FRAMES = 45


class FaultResult(msgspec.Struct, frozen=True, kw_only=True):
    transport: str
    event: str
    deadline_ms: float
    longest_call_ms: float
    frames_to_show: int | None  # until the status followed the event; None if it never did


def measure_faults(settings: ServiceSettings) -> list[FaultResult]:
    results = []
    for transport in TRANSPORTS:
        with contextlib.ExitStack() as stack, ThreadPoolExecutor(1) as starter:
            service = stack.enter_context(launched(settings))
            driver = stack.enter_context(connect(service.url, channels="rgb", transport=transport))
            assert isinstance(driver.deployment, Description)
            same_ports = msgspec.structs.replace(
                settings, port=urlsplit(service.url).port, grpc_port=driver.deployment.grpc_port
            )
            results.append(_observe(driver, "running", True))
            for event, sent, healthy in (
                ("stopped", signal.SIGSTOP, False),
                ("continued", signal.SIGCONT, True),
                ("killed", signal.SIGKILL, False),
            ):
                service.process.send_signal(sent)
                results.append(_observe(driver, event, healthy))
            starting = starter.submit(stack.enter_context, launched(same_ports))
            results.append(_observe(driver, "starting", False))
            starting.result()
            results.append(_observe(driver, "restarted", True))
    return results


def _observe(driver: RemoteDriver, event: str, healthy: bool) -> FaultResult:
    answers = list(steer_paced(driver, _FRAMES))
    shown = [number for number, (command, _) in enumerate(answers, 1) if command.fresh == healthy]
    return FaultResult(
        transport=driver.transport,
        event=event,
        deadline_ms=1000 * DEADLINE,
        longest_call_ms=1000 * max(seconds for _, seconds in answers),
        frames_to_show=min(shown, default=None),
    )
