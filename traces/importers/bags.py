"""Opening ROS 1 bags, ROS 2 bags and MCAP files behind one interface."""

import contextlib
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mcap.reader

from ...runtime.errors import SteerlineError, TraceError
from .pictures import inside, own_files

_MAGIC = {b"#ROSBAG V2.0": ".bag", b"\x89MCAP0\r\n": ".mcap", b"SQLite format 3\0": ".db3"}
_ACKERMANN = {
    "AckermannDrive": [
        f"float32 {name}"
        for name in ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
    ],
    "AckermannDriveStamped": ["std_msgs/Header header", "AckermannDrive drive"],
}


@dataclass(frozen=True)
class Bag:
    kinds: dict[str, str]  # topic to the last part of its type's name
    counts: dict[str, int]
    messages: Callable[[Collection[str]], Iterator[tuple[str, int, Any]]]  # topic, ns, message


def _suffix(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(16)
    return next((suffix for magic, suffix in _MAGIC.items() if start.startswith(magic)), "")


def find_bag(source: Path) -> Path | None:
    if not source.is_dir():
        return source if _suffix(source) else None
    if inside(source, source / "metadata.yaml"):
        return source
    bags = [path for path in own_files(source) if path.suffix in _MAGIC.values()]
    if len(bags) > 1:
        raise TraceError(f"{source} holds {len(bags)} bags. Import each of them by name.")
    return bags[0] if bags else None


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    from rosbags.highlevel import AnyReader

    try:
        with tempfile.TemporaryDirectory() as scratch:
            if not path.is_dir() and _suffix(path) == ".mcap" and _profile(path) == "ros1":
                with path.open("rb") as file:
                    yield _ros1_in_mcap(mcap.reader.make_reader(file))
                return
            with AnyReader(
                [_linked(path, Path(scratch))], default_typestore=_usual_types()
            ) as reader:

                def messages(topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
                    wanted = [each for each in reader.connections if each.topic in topics]
                    for each, stamp, data in reader.messages(wanted):
                        yield each.topic, stamp, reader.deserialize(data, each.msgtype)

                used = {name: topic for name, topic in reader.topics.items() if topic.msgcount}
                kinds = {
                    name: (topic.msgtype or "").rpartition("/")[2] for name, topic in used.items()
                }
                yield Bag(kinds, {name: topic.msgcount for name, topic in used.items()}, messages)
    except (SteerlineError, PermissionError):
        raise
    except (
        Exception
    ) as problem:  # the readers, decompressors and SQLite share no narrower base class
        raise TraceError(
            f"{path} cannot be read as a bag: {problem or type(problem).__name__}. If the recording "
            "was cut off, mend it with `rosbag reindex`, `ros2 bag reindex` or `mcap recover`."
        ) from None


def _usual_types() -> Any:
    """For a bag that does not define its messages, as ROS 2's did not before Iron."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.LATEST)
    for name, fields in _ACKERMANN.items():
        store.register(get_types_from_msg("\n".join(fields), f"ackermann_msgs/msg/{name}"))
    return store


def _linked(path: Path, scratch: Path) -> Path:
    """The reader goes by suffixes, and would follow a link out of the bag's folder."""
    if not path.is_dir():
        (link := scratch / f"log{_suffix(path)}").symlink_to(path.resolve())
        return link
    for own in own_files(path):
        (scratch / own.name).symlink_to(own.resolve())
    return scratch


def _profile(path: Path) -> str:
    with path.open("rb") as file:
        return str(mcap.reader.make_reader(file).get_header().profile)


def _ros1_in_mcap(reader: Any) -> Bag:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    summary, store = reader.get_summary(), get_typestore(Stores.EMPTY)
    types, counts = {}, {}
    for number, count in summary.statistics.channel_message_counts.items():
        channel = summary.channels[number]
        schema = summary.schemas[channel.schema_id]
        types[channel.topic], counts[channel.topic] = "/msg/".join(schema.name.split("/")), count
        store.register(get_types_from_msg(schema.data.decode(), types[channel.topic]))

    def messages(topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        for _, channel, message in reader.iter_messages(list(topics)):
            yield (
                channel.topic,
                message.log_time,
                store.deserialize_ros1(message.data, types[channel.topic]),
            )

    return Bag({topic: name.rpartition("/")[2] for topic, name in types.items()}, counts, messages)
