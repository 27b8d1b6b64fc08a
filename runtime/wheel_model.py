"""How a car turns after its commands: a dead time, and then a wheel that follows with a lag."""

import math
from collections import deque
from typing import NamedTuple

_REMEMBERED = 1024  # commands: five seconds of dead time at 200 Hz


class Turning(NamedTuple):
    """A car's wheel at a moment, and its integrals over time. Speed makes those an angle and a length."""

    time: float
    curvature: float
    turn: float
    drift: float

    def after(self, seconds: float, command: float, lag: float) -> "Turning":
        time, curvature, turn, drift = self
        gap = curvature - command
        left = math.exp(-seconds / lag) if lag else 0.0
        lagged = lag * (1 - left)
        return Turning(
            time + seconds,
            command + gap * left,
            turn + command * seconds + gap * lagged,
            drift + (turn + command * seconds / 2) * seconds + gap * lag * (seconds - lagged),
        )

    def move_since(self, earlier: "Turning", speed: float) -> tuple[float, float, float]:
        """Metres travelled, metres to the left, and radians turned."""
        seconds = self.time - earlier.time
        drift = self.drift - earlier.drift - earlier.turn * seconds
        return speed * seconds, speed * speed * drift, speed * (self.turn - earlier.turn)


class WheelModel:
    """A car with the lag alone. The real one does the same, one dead time later."""

    def __init__(self, since: float, curvature: float, lag: float) -> None:
        """Before its first command, the car is taken to have held that curvature."""
        self._lag = lag
        self._commands = deque([(Turning(since, curvature, 0.0, 0.0), curvature)], _REMEMBERED)

    def command(self, start: Turning, curvature: float) -> None:
        """`start` is what `latest` gave for the command's time."""
        self._commands.append((start, curvature))

    def latest(self, time: float) -> Turning:
        start, command = self._commands[-1]
        return start.after(max(time - start.time, 0.0), command, self._lag)

    def past(self, time: float) -> Turning:
        """It forgets what came before that time."""
        commands = self._commands
        while len(commands) > 1 and commands[1][0].time <= time:
            commands.popleft()
        start, command = commands[0]
        return start.after(max(time - start.time, 0.0), command, self._lag)
