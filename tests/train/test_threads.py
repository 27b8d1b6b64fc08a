import subprocess
import sys

import torch
from painted import FakeClock

from steerline.train import threads
from steerline.train.threads import Usage, read_usage, shared_cores


def test_threads_give_way_to_other_programs_and_come_back(monkeypatch):
    clock, others, counts = FakeClock(), [0.0], [4]
    monkeypatch.setattr(threads, "usable_cores", lambda: 4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    seen = []
    with shared_cores(lambda: Usage(clock(), sum(others)), clock) as fit:
        for cores_taken in (4, 4, 0.2, 0.8, 1, 1, 4, 4, 4, 0, 2, 2, 2):
            clock.sleep(1)
            others.append(cores_taken)
            fit()
            seen.append(counts[-1])
    assert (seen, counts[-1]) == ([4, 4, 4, 4, 4, 3, 3, 3, 1, 4, 4, 4, 2], 4)


def test_another_process_counts_as_load():
    before = read_usage()
    spin = "import time\nwhile time.process_time() < 0.5: pass"
    subprocess.run([sys.executable, "-c", spin], check=True)
    assert read_usage().others - before.others > 0.3
