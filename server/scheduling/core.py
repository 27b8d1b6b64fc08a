"""What every transport calls: frames wait their turn for the engine, and the newest wins."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from ...client import wire
from ...runtime.arrays import Pixels
from ...runtime.camera import Camera
from ...runtime.command import MAX_STREAM_NAME, Command, FrameInfo
from ...runtime.errors import BundleError, FrameError, ServiceError
from ...runtime.pilot import Pilot
from ...runtime.safety import Stream
from .turns import HEAD_START, PACED_REST, Lane, Lanes, Turns
from .warm_up import WarmUp

MAX_WAITING = 64  # requests; past this, only paced streams are let in
_REHEARSAL_SPEED = 10.0  # m/s; any will do
_QUIET = 0.002  # s without work, after which no other request is likely to be close behind


class BusyError(ServiceError):
    pass


@dataclass(frozen=True, slots=True)
class Model:
    """Everything that a swap replaces."""

    pilot: Pilot
    description: wire.Description
    training_view: Pixels


@dataclass(slots=True)
class Job:
    infos: Sequence[FrameInfo]
    lanes: list[Lane | None]
    client: str
    realtime: bool
    identity: str
    transport: str
    arrived: float
    timeout: float
    rest: float

    @property
    def paced(self) -> bool:
        return self.rest >= PACED_REST


Views = Pixels | Callable[[Camera], Pixels]  # or the work of making them
# Told of each answered job: its views and commands, the model, and the seconds that it took.
Observer = Callable[[Job, Pixels, Sequence[Command], Model, float], None]


class Core:
    def __init__(self, model: Model, observer: Observer, *, warm_up: bool = False) -> None:
        self.model = model
        self.clock = model.pilot.clock
        self._observer = observer
        self._turns, self._lanes = Turns(), Lanes()
        # One picture at a time bounds the memory, and a camera's never waits for a flood's.
        self._decoding = {paced: threading.Lock() for paced in (True, False)}
        self._worked_at = -math.inf
        self._warm_up = WarmUp(self.clock, self._rehearse) if warm_up else None
        self._understudy = Stream(*model.description.manifest.handling)

    @property
    def quiet(self) -> bool:
        return not self._turns.taken and self.clock() - self._worked_at > _QUIET

    def admit(
        self,
        infos: Sequence[FrameInfo],
        transport: str,
        *,
        client: str = "",
        realtime: bool = True,
        identity: str = "",
        timeout: float = math.inf,
    ) -> Job:
        """Note that frames have arrived. From now on, older ones of their streams are passed over."""
        if len(infos) > wire.MAX_BATCH:
            raise FrameError(f"Send up to {wire.MAX_BATCH} frames at once.")
        if len(client) > MAX_STREAM_NAME:
            raise FrameError(f"A client's name may have at most {MAX_STREAM_NAME} characters.")
        now = self.clock()
        lanes = [
            self._lanes.arrive(client, info.stream, info.captured_at, now)
            if realtime and info.stream is not None
            else None
            for info in infos
        ]
        rest = min((lane.rest if lane else 0.0 for lane in lanes), default=0.0) / max(len(lanes), 1)
        if self._warm_up:
            self._warm_up.arrived((client, transport, infos[0].stream if infos else None), now)
        return Job(infos, lanes, client, realtime, identity, transport, now, timeout, rest)

    def admit_batch(self, request: wire.BatchRequest, transport: str) -> Job:
        # A client makes held commands itself, and format 1 takes any steering for an angle.
        measure = self.model.description.manifest.vehicle.steering_measures
        if request.bundle_format < 2 and measure != "angle":
            raise FrameError(f"This bundle steers by {measure}. Upgrade Steerline on the client.")
        return self.admit(
            request.frames,
            transport,
            client=request.client,
            realtime=request.realtime,
            identity=request.identity,
        )

    def answer(self, job: Job, views: Views) -> wire.BatchReply:
        with self.answering(job, views) as reply:
            return reply

    @contextlib.contextmanager
    def answering(self, job: Job, views: Views) -> Iterator[wire.BatchReply]:
        """Send the reply inside the block: the bookkeeping comes after it."""
        if self._turns.waiting >= MAX_WAITING and not job.paced:
            raise BusyError(f"{MAX_WAITING} requests are waiting already. Send fewer at once.")
        model = self.model
        identity = model.description.identity
        changed = model.description if job.identity not in ("", identity) else None
        # A car can take a new model in its stride, if the crop is the same. A score cannot.
        if changed and not (job.realtime and job.identity.split("-")[0] == identity.split("-")[0]):
            yield wire.BatchReply(deployment=changed)
            return
        if callable(views):
            with self._decoding[job.paced]:
                views = views(model.description.manifest.camera)
        stages = {"inference": 0.0, "safety": 0.0}
        commands = [
            self._steer(model.pilot, job, index, views, stages) for index in range(len(job.infos))
        ]
        try:
            yield wire.BatchReply(commands, stages, changed)
        finally:
            self._observer(job, views, commands, model, self.clock() - job.arrived)

    def _steer(
        self, pilot: Pilot, job: Job, index: int, views: Pixels, stages: dict[str, float]
    ) -> Command:
        """One turn for each frame, so that a batch holds nobody up for longer than one inference."""
        info, lane = job.infos[index], job.lanes[index]
        self._turns.acquire((self.clock() if index else job.arrived) - HEAD_START * job.rest)
        try:
            waited = self.clock() - job.arrived
            if job.realtime:
                info = info.after(waited)
            if lane and lane.newest_capture > info.captured_at:
                return pilot.streams.get(info.stream, job.client).miss("a newer frame came", info)
            if waited > job.timeout:
                return pilot.streams.get(info.stream, job.client).miss("the timeout passed", info)
            (command,) = pilot.answer(
                views[index : index + 1], (info,), realtime=job.realtime, client=job.client
            )
            for stage in stages:
                stages[stage] += pilot.stage_seconds[stage]
            if self._warm_up and command.fresh:
                self._warm_up.passes.append(sum(pilot.stage_seconds.values()))
            return command
        finally:
            self._worked_at = self.clock()
            if lane:
                lane.active_at = self._worked_at
            self._turns.release()

    def waits(self, job: Job) -> Iterator[float]:
        """After answering `job`: see `WarmUp.waits`."""
        return self._warm_up.waits() if self._warm_up and job.realtime else iter(())

    def _rehearse(self) -> None:
        """Go through the motions of a frame, which no stream, metric or recording sees."""
        if self._turns.taken:
            return
        now, worked_at = self.clock(), self._worked_at
        sent = wire.BatchRequest(
            "", "", True, [FrameInfo(None, 0, now)], self.model.training_view.data
        )
        request, stages = wire.decode_request(wire.encode(sent)), {"inference": 0.0, "safety": 0.0}
        job = Job(request.frames, [None], "", True, "", "", now, math.inf, 0.0)
        command = self._steer(self.model.pilot, job, 0, request.pixels(), stages)
        # The same view again and again would be a frozen camera, so the follower rehearses apart.
        moving = FrameInfo("rehearsal", 0, now, 0.0, _REHEARSAL_SPEED)
        self._understudy.steer(command.curvature or 0.0, moving, path=command.path)
        wire.encode(wire.BatchReply([command], stages))
        self._worked_at = worked_at

    def swap(self, model: Model) -> None:
        """Take a warm model between two frames. Streams keep their history, and so the jerk limit."""
        old, new = self.model.description.manifest, model.description.manifest
        if differences := new.breaks_clients_of(old):
            raise BundleError(
                f"The new bundle differs in {', '.join(differences)}, which clients rely on. "
                "Stop the car, and restart the service and its clients."
            )
        self._turns.acquire(-math.inf)
        try:
            model.pilot.streams = self.model.pilot.streams
            model.pilot.streams.fit(*new.handling)
            self.model, self._understudy = model, Stream(*new.handling)
        finally:
            self._turns.release()


def describe(pilot: Pilot, **doors: str | int) -> wire.Description:
    return wire.Description(**msgspec.structs.asdict(pilot.deployment), **doors)  # type: ignore[arg-type]
