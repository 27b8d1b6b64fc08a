import base64
import io
import json
import re
import shutil

import av
import msgspec
import numpy as np
import pytest
from painted import command
from selenium.webdriver.support.wait import WebDriverWait

from steerline.benchmarks import drive, write_report
from steerline.benchmarks.driving.report.clips import episode_frames
from steerline.benchmarks.driving.report.page import crash_clips
from steerline.runtime import Pilot, SteerlineError
from steerline.sim_bridge import EpisodeRules

SMALL = ("--drives", 2, "--steps", 100, "--episodes", 3)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    finished = command("steerline", "demo", *SMALL, "--json", cwd=folder)
    assert finished.returncode == 0, finished.stderr
    return folder / "steerline-demo", json.loads(finished.stdout)


def written_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_demo_drives_all_five_conditions_on_unseen_road(demo):
    result = demo[1]["drive"]
    episodes = {name: score["episodes"] for name, score in result["conditions"].items()}
    assert episodes == dict.fromkeys(["summer", "winter", "fall", "spring", "night"], 3)
    assert result["crashes"] == sum(score["crashes"] for score in result["conditions"].values())
    assert (result["trained_on_share"], result["controls"]["expert"]) == (0, 0)


def test_run_twice_it_redoes_nothing(demo):
    folder, first = demo
    before = written_times(folder)
    assert (
        json.loads(command("steerline", "demo", *SMALL, "--json", cwd=folder.parent).stdout)
        == first
    )
    assert "other settings" in command("steerline", "demo", cwd=folder.parent).stderr
    assert written_times(folder) == before


def test_exact_mode_drives_through_the_service_and_reports(demo, tmp_path):
    arguments = (
        "drive",
        demo[0] / "bundle",
        "--traces",
        demo[0] / "traces/test/summer-1-000",
        "--episodes",
        2,
        "--json",
    )
    warped = json.loads(command("steerline", *arguments).stdout)
    exact = json.loads(
        command("steerline", *arguments, "--exact", "--report", tmp_path / "r.html").stdout
    )
    assert exact["controls"] == warped["controls"]
    assert exact["rms_offset"] != warped["rms_offset"]
    assert "true pose" in (tmp_path / "r.html").read_text()


def test_the_report_plays_in_a_browser_with_nothing_else(demo, browser, tmp_path):
    page = shutil.copy(demo[0] / "report.html", tmp_path / "alone.html")
    browser.get(page.as_uri())
    videos = "[...document.querySelectorAll('video')]"
    WebDriverWait(browser, 120).until(
        lambda _: browser.execute_script(f"return {videos}.every(v => v.readyState >= 2)")
    )
    assert set(browser.execute_script(f"return {videos}.map(v => v.videoWidth)")) == {480}
    assert len(browser.find_elements("css selector", "svg polyline")) == 15
    cells = [cell.text for cell in browser.find_elements("css selector", "tbody tr:last-child td")]
    assert not browser.get_log("browser")
    night = demo[1]["drive"]["conditions"]["night"]
    assert cells[:4] == [str(n) for n in (3, night["crashes"], 0, night["controls"]["straight"])]
    assert not re.search(r'(src|href)="(?!data:)', page.read_text())


@pytest.fixture
def steering(bundle, pinned, short_trace, monkeypatch):
    """Drives with one constant curvature for each episode."""

    def run(*curvatures, **rules):
        pilot = Pilot.load(bundle.folder, channels="rgb", **pinned)
        real = pilot.answer

        def answer(views, infos, realtime):
            wanted = [curvatures[int(info.stream.split("-")[1])] for info in infos]
            commands = real(views, infos, realtime=realtime)
            return [
                msgspec.structs.replace(c, curvature=k)
                for c, k in zip(commands, wanted, strict=True)
            ]

        monkeypatch.setattr(pilot, "answer", answer)
        return drive(pilot, [short_trace], episodes=len(curvatures), rules=EpisodeRules(**rules))

    return run


def test_each_kind_of_crash_gets_a_clip(steering):
    clips = crash_clips(steering(0.025, -0.025, 0.2, 0.025, crash_heading=0.5))
    assert [(clip.title, clip.episode) for clip in clips] == [
        ("off to the left", 0),
        ("off to the right", 1),
        ("turned away from the road", 2),
    ]


def test_the_drawn_path_bends_the_way_the_car_steers(steering):
    driven = steering(0.03, -0.03)
    for episode, side in ((0, -1), (1, 1)):
        picture = next(episode_frames(driven, episode)).astype(int)[165:185]
        columns = np.nonzero(picture[..., 2] - picture[..., 0] > 40)[1]
        assert side * (columns.mean() - 240) > 15


def test_a_report_escapes_text_and_replaces_only_a_report(steering, tmp_path):
    driven, path = steering(0.03), tmp_path / "report.html"
    msgspec.structs.force_setattr(driven.result.model, "architecture", "<script>")
    write_report(driven, path)
    write_report(driven, str(path))
    assert "<script>" not in path.read_text()
    clip = base64.b64decode(re.search(r"base64,([^\"]+)", path.read_text())[1])
    assert len(list(av.open(io.BytesIO(clip)).decode(video=0))) > 15
    path.write_text("mine")
    with pytest.raises(SteerlineError, match="left alone"):
        write_report(driven, path)


@pytest.mark.slow
def test_the_full_demo_steers_calmly_and_keeps_to_the_road_in_all_five_conditions(tmp_path):
    result = json.loads(command("steerline", "demo", "--json", cwd=tmp_path).stdout)["drive"]
    assert result["declared"] == [0.1, 0.15]
    assert result["statuses"].get("limited", 0) < 0.03 * result["steps"]
    assert result["rms_jerk"] < 1.2
    assert result["rms_offset"] < 0.21  # 0.19 to 0.205, by seed and processor
    assert len(result["conditions"]) == 5
    for name, score in result["conditions"].items():
        assert score["episodes"] == 100
        assert score["crashes"] <= (0 if name in ("summer", "winter") else 2)
        assert score["controls"]["straight"] > 50
    assert all(result["conditions"][name]["departures"] <= 2 for name in ("summer", "winter"))
