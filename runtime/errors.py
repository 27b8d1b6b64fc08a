"""The errors that a user can cause. Each message names the cause and the cure."""

import importlib.util
import math
from collections.abc import Callable, Iterable
from typing import Literal, get_args, get_origin, get_type_hints

import msgspec

# What msgspec's decoders raise on bytes that they cannot take.
MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class SteerlineError(Exception):
    """Base of every error that is the input's fault, not the program's."""


class SettingError(SteerlineError, ValueError):
    """A setting is out of its range."""


class TraceError(SteerlineError):
    """A recorded drive cannot be used."""


class RunError(SteerlineError):
    """A training run cannot be started, continued or read."""


class DivergedError(RunError):
    """A run's loss stopped being finite."""


class BundleError(SteerlineError):
    """A bundle is missing, damaged, too new or untrained."""


class EngineError(SteerlineError):
    """No engine can run the bundle as asked."""


class FrameError(SteerlineError):
    """A frame, or what came with it, is not what the bundle takes."""


class ServiceError(SteerlineError):
    """The service cannot be started or reached, or refused a request."""


class SourceError(SteerlineError):
    """The camera or the speed's source cannot be read."""


class RecordingError(SteerlineError):
    """A flight recording cannot be written or read."""


class MissingExtraError(SteerlineError):
    """A part of Steerline was used without the extra that it needs."""

    def __init__(self, package: str, extra: str) -> None:
        if extra == "train" and importlib.util.find_spec("onnxruntime") is None:
            extra = "cpu,train"  # export needs one of its two builds, which exclude each other
        super().__init__(
            f"{package} is not installed. In Steerline's folder, run: pip install '.[{extra}]'"
        )


def no_such(kind: str, name: object, choices: Iterable[str]) -> SettingError:
    return SettingError(f"There is no {kind} {name!r}. Choose from: {', '.join(choices)}.")


def check_positive(settings: object, *names: str) -> None:
    for name in names:
        if not 0 < getattr(settings, name) < math.inf:
            raise SettingError(f"{name} must be above zero, not {getattr(settings, name)}")


def check_choices(settings: object, spell: Callable[[str], str] = str) -> None:
    """Of its Literal fields, which nothing else checks when it is built in Python."""
    for name, hint in get_type_hints(type(settings)).items():
        kinds, value = (hint, *get_args(hint)), getattr(settings, name)
        choices = [each for kind in kinds if get_origin(kind) is Literal for each in get_args(kind)]
        if choices and value not in choices and type(value) not in kinds:
            raise SettingError(f"{spell(name)} must be one of {', '.join(choices)}, not {value!r}")
