"""The default recipe on a real recording, through the service."""

import json

import pytest
from painted import SHARED_DATA, command, needs_real_data


@pytest.mark.slow
@needs_real_data
def test_steernet_drives_a_road_that_it_has_never_seen(tmp_path):
    udacity = SHARED_DATA / "udacity"
    command("steerline", "train", "--traces", udacity / "train", cwd=tmp_path)
    command("export-model", "--arch", "steernet", cwd=tmp_path)
    driven = command(
        "steerline",
        "drive",
        "bundles/steernet",
        "--traces",
        udacity / "test",
        "--json",
        cwd=tmp_path,
    )
    result = json.loads(driven.stdout)
    assert (result["episodes"], result["controls"]["expert"]) == (200, 0)
    assert result["controls"]["straight"] > 100
    assert result["crashes"] < result["controls"]["straight"] / 4
    if result["crashes"] > 2:
        pytest.xfail(f"{result['crashes']} crashes: see docs/measurements.md")
