"""Every workaround for VISTA 2.0.6's faults. They change the process that applies them."""

import logging
import os
import warnings
from typing import Any

import numpy as np

from ...traces.trace import MAX_GAP, MIN_SPEED

# Its bicycle model always has this wheelbase. Any other in a car's settings scales every curvature.
WHEEL_BASE = 2.8


def mend_vista() -> Any:
    """Import `vista` so that it runs headless on today's NumPy and reads traces rightly; give the module."""
    os.environ.setdefault("PYOPENGL_PLATFORM", "egl")  # its OSMesa path fails
    os.environ.setdefault("EGL_PLATFORM", "surfaceless")
    vars(np).update(int=int, fromstring=np.frombuffer)
    # It warns of optional parts at every reset, and divides by zero at the horizon.
    logging.getLogger("Vista").addFilter(_is_error)
    warnings.filterwarnings("ignore", module=r"(.*/)?(vista|ffio)[./].*")
    import ffio
    import vista

    # It inspects the stack for every line that it does not log, which slows its dynamics tenfold.
    vista.utils.logging.info = vista.utils.logging.debug = lambda message: None
    vista.Trace._divide_to_good_segments = _segments
    seek = getattr(ffio.FFReader.seek, "__wrapped__", ffio.FFReader.seek)

    def exact_seek(reader: Any, seconds: float) -> None:
        seek(reader, seconds)
        reader.frame_num = round(reader.fps * seconds) - 1  # it truncates, and is then a frame out

    exact_seek.__wrapped__ = seek  # type: ignore[attr-defined]
    ffio.FFReader.seek = exact_seek
    return vista


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


def _segments(trace: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its own rules for unbroken driving. It cuts the third segment and later ones in the wrong places."""
    sensors, labelled = (
        trace._multi_sensor,
        trace._labels.find_good_labeled_frames(trace.trace_path)[1],
    )
    times = np.array(sensors.get_master_timestamps() if labelled is None else labelled)
    times = times[trace.f_speed(times) > MIN_SPEED]
    segments = np.split(times, np.flatnonzero(np.diff(times) >= MAX_GAP) + 1)
    found = [sensors.get_frames_from_times(segment) for segment in segments]
    frames = {name: [each[name] for each in found] for name in sensors.sensor_names}
    stamps = {
        name: [[sensors.get_time_from_frame_num(name, n) for n in segment] for segment in own]
        for name, own in frames.items()
    }
    return frames, stamps
