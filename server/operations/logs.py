"""The service's log: one line for each event, as JSON unless a person is watching."""

import contextlib
import datetime
import logging
import logging.handlers
import os
import queue
from collections.abc import Iterator

import msgspec

_BACKLOG = 1000  # lines


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        moment = datetime.datetime.fromtimestamp(record.created, datetime.timezone.utc)
        if self._as_json:
            line = {"time": moment, "level": record.levelname.lower(), "event": record.getMessage()}
            return msgspec.json.encode(line | fields).decode()
        # As JSON values, so that a stream's name cannot write to the terminal.
        pairs = (f"{name}={msgspec.json.encode(value).decode()}" for name, value in fields.items())
        return " ".join([f"{moment.astimezone():%H:%M:%S}", record.getMessage(), *pairs])


class _Dropping(logging.handlers.QueueHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Nobody is reading the log. That must not stop the steering."""


@contextlib.contextmanager
def structured_logs(level: int = logging.INFO) -> Iterator[None]:
    """Written by a thread of their own, since a full pipe blocks whoever writes to it."""
    lines: queue.Queue[logging.LogRecord] = queue.Queue(_BACKLOG)
    handler = _Dropping(lines)
    handler.setFormatter(_Lines(as_json=not os.isatty(2)))
    for name, threshold in (("steerline", level), ("uvicorn", logging.ERROR)):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(threshold)
    writer = logging.handlers.QueueListener(lines, logging.StreamHandler())
    writer.start()
    try:
        yield
    finally:
        with contextlib.suppress(queue.Full):
            writer.stop()
