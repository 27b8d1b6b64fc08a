"""Choosing what the report shows, and writing it."""

import base64
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....runtime.arrays import Indices
from ....runtime.errors import SteerlineError
from ....runtime.progress import Progress, silent
from ...pages import write_page
from ...timing.latency import LatencyResult
from ..closed_loop import Drive
from . import offsets
from .clips import MAX_SECONDS, encode_webm, episode_frames

_SIGNATURE = b'<meta name="generator" content="Steerline">'
_CRASH_SECONDS = 5.0


@dataclass(frozen=True)
class Clip:
    title: str
    note: str
    episode: int
    seconds: float = MAX_SECONDS


def check_report_path(path: Path) -> None:
    """Only an earlier report may be written over."""
    if path.exists():
        with path.open("rb") as file:
            if _SIGNATURE not in file.read(500):
                raise SteerlineError(
                    f"{path} holds something else, so it is left alone. Name a new file for the report."
                )


def write_report(
    drive: Drive,
    path: str | Path,
    *,
    latency: LatencyResult | None = None,
    trained_in: Collection[str] = (),
    progress: Progress = silent,
) -> None:
    """`trained_in` names the conditions that training saw, where that is known."""
    path = Path(path)
    check_report_path(path)
    drives = [_typical_drive(drive, name, episodes) for name, episodes in drive.episodes.items()]
    crashes = crash_clips(drive)
    videos: dict[Clip, str] = {}
    for clip in (*drives, *crashes):
        videos[clip] = base64.b64encode(
            encode_webm(episode_frames(drive, clip.episode, clip.seconds))
        ).decode()
        progress("Making clips", len(videos), len(drives) + len(crashes))
    write_page(
        "driving/report/report.html",
        path,
        result=drive.result,
        simulator=drive.description,
        latency=latency,
        trained_in=trained_in,
        charts={
            name: offsets.offset_chart(drive, episodes) for name, episodes in drive.episodes.items()
        },
        chart_size=(offsets.WIDTH, offsets.HEIGHT),
        max_lines=offsets.MAX_LINES,
        drives=drives,
        crashes=crashes,
        videos=videos,
    )


def _typical_drive(drive: Drive, condition: str, episodes: Indices) -> Clip:
    """The median episode, so that the clip flatters nothing."""
    worst = np.nanmax(np.abs(drive.outcomes.lateral_offsets[episodes]), axis=1)
    middle = np.lexsort((worst, drive.outcomes.crashed[episodes]))[len(episodes) // 2]
    return Clip(condition, f"at most {worst[middle]:.2f} m from the path", int(episodes[middle]))


def crash_clips(drive: Drive) -> list[Clip]:
    """The first crash of each kind."""
    outcomes, kinds = drive.outcomes, dict[str, list[int]]()
    last_steps = outcomes.steps_driven - 1
    for episode in np.flatnonzero(outcomes.crashed).tolist():
        offset = outcomes.lateral_offsets[episode, last_steps[episode]]
        off_road = abs(offset) > drive.result.rules.crash_offset
        kind = (
            f"off to the {'left' if offset > 0 else 'right'}"
            if off_road
            else "turned away from the road"
        )
        kinds.setdefault(kind, []).append(episode)
    clips = []
    for kind, episodes in sorted(kinds.items()):
        condition = next(name for name, driven in drive.episodes.items() if episodes[0] in driven)
        note = f"{len(episodes)} of {drive.result.crashes} crashes; this one: {condition}"
        clips.append(Clip(kind, note, episodes[0], _CRASH_SECONDS))
    return clips
