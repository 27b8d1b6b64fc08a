import os
import signal
import subprocess
import sys

import pytest

from steerline.runtime import SteerlineError
from steerline.runtime.storage import staged_file, staged_folder

KILLED = """
import os, pathlib, sys
from steerline.runtime import storage
with getattr(storage, sys.argv[1])(pathlib.Path(sys.argv[2])) as partial:
    (partial / "a" if partial.is_dir() else partial).write_text("half")
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("stage", ["staged_file", "staged_folder"])
def test_what_a_kill_leaves_is_cleared_and_a_living_writers_is_not(stage, tmp_path):
    with staged_file(tmp_path / "slow") as slow:
        slow.write_text("whole")
        killed = subprocess.run([sys.executable, "-c", KILLED, stage, tmp_path / "lost"])
        assert (killed.returncode, len(list(tmp_path.iterdir()))) == (-signal.SIGKILL, 2)
        with staged_folder(tmp_path / "next"):
            pass
    assert sorted(path.name for path in tmp_path.iterdir()) == ["next", "slow"]
    assert (tmp_path / "slow").read_text() == "whole"


def test_a_partial_with_no_lock_goes_after_a_day_and_a_users_file_never(tmp_path):
    names = [".partial-0123abcd-old", ".partial-mine", ".partial-0123abcd-young"]
    for name in names:
        (tmp_path / name).touch()
    for name in names[:2]:
        os.utime(tmp_path / name, (0, 0))
    with staged_file(tmp_path / "next") as partial:
        partial.touch()
    assert {path.name for path in tmp_path.iterdir()} == {"next", *names[1:]}


def test_an_error_names_the_folder_that_was_asked_for_and_not_the_hidden_one(tmp_path):
    with pytest.raises(FileNotFoundError) as failure, staged_folder(tmp_path / "out") as folder:
        (folder / "speed.csv").read_text()
    assert failure.value.filename == str(tmp_path / "out/speed.csv")
    with pytest.raises(SteerlineError) as failure, staged_folder(tmp_path / "out") as folder:
        raise SteerlineError(f"{folder}: too slow")
    assert str(failure.value) == f"{tmp_path / 'out'}: too slow"
