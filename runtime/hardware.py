"""What this machine is, for cached choices and for the record of a timing."""

import os
import platform
import re
from pathlib import Path

import msgspec


class Hardware(msgspec.Struct, frozen=True):
    processor: str
    cores: int
    system: str

    def __str__(self) -> str:
        return f"{self.processor}, {self.cores} cores, {self.system}"


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def this_machine() -> Hardware:
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.+)$", info.read_text(), re.M)) if info.exists() else {}
    processor = fields.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in fields:  # virtual machines give one name to several generations
        processor += f" (family {fields['cpu family']}, model {fields.get('model')})"
    return Hardware(processor, usable_cores(), f"{platform.system()} {platform.machine()}")
