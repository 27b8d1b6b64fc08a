import json
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
from inside import open_doors
from painted import FakeClock, command, road_frame, until
from prometheus_client.parser import text_string_to_metric_families

from steerline.client import connect
from steerline.client.vehicle.recording import read_recording


def metrics(url):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", trust_env=False).text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_swap_log_metrics_recording_and_shutdown(bundle_copy, tmp_path):
    program = Path(sys.executable).parent / "steerline"
    arguments = ("serve", bundle_copy, "--port", "0", "--record", tmp_path / "flight")
    arguments += ("--engine", "openvino", "--precision", "float32")
    path = bundle_copy / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["limits"]["max_frame_age"] = 60  # a loaded machine must not make a frame late
    path.write_text(json.dumps(manifest))
    clock, commands = FakeClock(), []

    def steer():
        clock.sleep(0.03)
        commands.append(driver.steer(road_frame(30 + len(commands) % 9, offset=1.0)))

    with subprocess.Popen([program, *arguments], stderr=subprocess.PIPE) as service:
        try:
            events = map(json.loads, service.stderr)
            url = next(event for event in events if event["event"] == "ready")["url"]
            driver = connect(url, channels="rgb", deadline=60, clock=clock)
            for outcome, text in (
                ("refused", "{"),
                (
                    "done",
                    json.dumps(
                        manifest | {"limits": manifest["limits"] | {"max_curvature": 0.001}}
                    ),
                ),
            ):
                path.write_text(text)
                service.send_signal(signal.SIGHUP)
                until(lambda o=outcome: steer() or ("steerline_swaps_total", o) in metrics(url))
                steer()
                assert (commands[-1].curvature == -0.001) == (outcome == "done")
            assert all(each.fresh for each in commands)
            assert driver.deployment.manifest.limits.max_curvature == 0.001
            driver.steer(np.zeros((48, 160, 3), np.uint8), captured_at=clock.time + 0.001)
            until(
                lambda: (
                    metrics(url)["steerline_request_seconds_count", "local"] == len(commands) + 1
                )
            )
            assert metrics(url)["steerline_commands_total", "held", "local"] == 1
        finally:
            service.terminate()
        logged = {event["event"]: event for event in events}
    assert service.returncode == 0
    assert "manifest.json is damaged" in logged["swap refused"]["reason"]
    assert logged["no command"]["reason"] == "the frame is blank"
    assert {"swapped", "stopped"} <= set(logged)
    recorded = list(read_recording(tmp_path / "flight"))
    assert [frame.command for frame in recorded[:-1]] == commands
    assert len({frame.deployment.identity for frame in recorded}) == 2
    assert not (
        Path(f"/tmp/steerline-{path.stat().st_uid}") / driver.deployment.local_socket
    ).exists()


def shown(browser, name):
    return browser.find_element("id", name).text


def path_column(browser):
    """The mean column of the drawn path, in the top half of the view."""
    return browser.execute_script("""
        const {data} = document.getElementById('view').getContext('2d').getImageData(0, 0, 960, 144);
        let sum = 0, count = 0;
        for (let i = 0; i < data.length; i += 4)
            if (data[i] < 50 && data[i + 2] > 240) { sum += i / 4 % 960; count++; }
        return sum / count""")


def test_the_live_page_follows_the_car_in_a_browser(bundle, pinned, browser):
    name, clock = "<img src=x>", FakeClock()
    with open_doors(bundle, pinned, "secret") as doors:
        browser.get(doors.url)
        until(lambda: shown(browser, "status") == "locked")
        browser.find_element("id", "token").send_keys("secret\n")
        until(lambda: shown(browser, "status") == "waiting")
        with connect(doors.url, channels="rgb", token="secret", clock=clock, deadline=60) as driver:
            for offset in (0.8, -0.8):
                clock.sleep(1)
                (command,) = driver.steer_batch([road_frame(offset=offset)], streams=[name])
                until(lambda c=command: shown(browser, "curvature") == f"{c.curvature:.4f}")
                assert (path_column(browser) > 480) == (
                    offset > 0
                )  # left of the lane, it heads right
            assert (shown(browser, "status"), shown(browser, "source")) == (
                "ok",
                f"Frame 1 of stream {name}",
            )
            clock.sleep(1)
            driver.steer_batch([np.zeros((48, 160, 3), np.uint8)], streams=[name])
        until(lambda: shown(browser, "status") == "fault")
        assert shown(browser, "curvature") == "none"
        doors.core.clock.sleep(3)
        until(lambda: shown(browser, "status") == "idle")
    until(lambda: shown(browser, "status") == "offline")


@pytest.mark.parametrize("page", ["/", "/docs"])
def test_the_pages_need_no_internet(doors, browser, page):
    browser.get(doors.url + page)
    until(
        lambda: (
            ("/v1/steer" if page == "/docs" else "steernet")
            in browser.find_element("tag name", "body").text
        )
    )
    loaded = browser.execute_script(
        "return performance.getEntriesByType('resource').map(r => r.name)"
    )
    assert all(name.startswith(doors.url) for name in loaded)
    assert not browser.get_log("browser")


def test_a_service_whose_engine_keeps_failing_exits(bundle, pinned):
    script = f"""
import threading
from pathlib import Path
from steerline.client import connect
from steerline.runtime import Bundle
from steerline.runtime.engines import ENGINES
from steerline.server import ServiceSettings
from steerline.server.serve import serve

def drive(url):
    ENGINES["openvino"].infer = None
    with connect(url, channels="rgb", deadline=60) as driver:
        for view in Bundle.open(Path({str(bundle.folder)!r})).probes()[0][:50]:
            driver.steer(view)

from steerline.runtime.options import EngineOptions
settings = ServiceSettings(bundle={str(bundle.folder)!r}, port=0, options=EngineOptions(**{pinned}))
serve(settings, lambda url: threading.Thread(target=drive, args=[url]).start())
"""
    assert "keeps failing" in command("python", "-c", script).stderr
