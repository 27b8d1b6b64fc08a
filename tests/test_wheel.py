"""The built wheel, with the base install only, outside the checkout."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def call(*arguments, cwd):
    return subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, timeout=1500)


def succeed(*arguments, cwd):
    finished = call(*arguments, cwd=cwd)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that no earlier build's files can end up in the wheel."""
    left_out = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "build", "runs", "bundles", "steerline-demo", "tests"
    )
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("source") / "steerline", ignore=left_out)


@pytest.fixture(scope="module")
def wheel(source):
    succeed(sys.executable, "-m", "build", "--wheel", "--outdir", source.parent, cwd=source)
    return next(source.parent.glob("*.whl"))


def test_the_wheel_holds_every_source_file(source, wheel):
    packages = [
        path.parent for path in source.glob("*/**/__init__.py") if "build" not in path.parts
    ]
    files = [path for package in packages for path in package.iterdir() if path.is_file()]
    expected = {f"steerline/{path.relative_to(source)}" for path in files} | {"steerline/py.typed"}
    assert len(expected) > 50
    assert expected <= set(zipfile.ZipFile(wheel).namelist())


def test_the_base_install_serves_and_drives_without_torch(wheel, bundle, long_trace, tmp_path):
    succeed(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    succeed("env/bin/pip", "install", "--no-compile", wheel, cwd=tmp_path)
    assert (
        "No module named 'torch'"
        in call("env/bin/python", "-c", "import torch", cwd=tmp_path).stderr
    )

    drive = ("env/bin/steerline", "drive", bundle.folder, "--traces", long_trace, "--episodes", "5")
    result = json.loads(succeed(*drive, "--json", cwd=tmp_path))
    assert (result["crashes"], result["model"]["engine"]) == (0, "openvino")
    assert "'.[cpu]'" in call(*drive, "--engine", "onnxruntime", cwd=tmp_path).stderr
    show = ("env/bin/steerline", "traces", "show", long_trace)
    assert "'.[plots]'" in call(*show, cwd=tmp_path).stderr
    assert "'.[cpu,train]'" in call("env/bin/export-model", "--arch", "cnn", cwd=tmp_path).stderr
