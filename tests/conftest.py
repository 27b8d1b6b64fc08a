import os
import shutil

import httpx
import hypothesis
import pytest
from painted import FakeClock, winding, write_trace

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import it before the product does

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.timeout(3600))


def pytest_runtest_setup(item):
    from steerline.runtime.engines.cuda import missing_gpu

    if item.get_closest_marker("gpu") and missing_gpu():
        pytest.skip(missing_gpu())


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEERLINE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("STEERLINE_TOKEN", raising=False)
        yield


@pytest.fixture(scope="session")
def long_trace(tmp_path_factory):
    return write_trace(tmp_path_factory.mktemp("traces") / "long", 800)


@pytest.fixture(scope="session")
def short_trace(tmp_path_factory):
    return write_trace(tmp_path_factory.mktemp("traces") / "short", 200)


@pytest.fixture(scope="session")
def other_trace(tmp_path_factory):
    """Road that `run` has not seen. `short_trace` is the start of `long_trace`."""
    folder = tmp_path_factory.mktemp("traces") / "other"
    return write_trace(folder, 300, lambda distance: -winding(1.2 * distance + 40))


@pytest.fixture(scope="session")
def bent_trace(tmp_path_factory):
    """A generated road, through a lens with strong distortion that is tilted about every axis."""
    from steerline.runtime.camera import Camera, Region, Vehicle
    from steerline.traces.params import write_params
    from steerline.traces.roads.generate import generate, plan_drives

    lens = {"fx": 170, "fy": 170, "cx": 163, "cy": 100, "distortion": (-0.3, 0.08, 0.002, 0.001, 0)}
    mounting = {"mount_height": 1.5, "pitch": 0.15, "roll": 0.04, "yaw": 0.03}
    camera = Camera(
        width=320, height=200, **lens, **mounting, region_of_interest=Region(70, 30, 160, 290)
    )
    folder = tmp_path_factory.mktemp("bent")
    write_params(folder / "params.xml", camera, Vehicle())
    return generate(
        plan_drives("summer", 1, length=100, frame_rate=15), folder, params=folder / "params.xml"
    )[0]


@pytest.fixture
def trace_copy(short_trace, tmp_path):
    return shutil.copytree(short_trace, tmp_path / "trace")


@pytest.fixture(scope="session")
def run(long_trace, tmp_path_factory):
    from steerline.train import named_recipe, train

    folder = tmp_path_factory.mktemp("runs") / "steernet"
    return train("steernet", [long_trace], folder, named_recipe(steps=400))


@pytest.fixture(scope="session")
def bundle(run, tmp_path_factory):
    from steerline.export import export_run

    return export_run(run, tmp_path_factory.mktemp("bundles") / "steernet")


@pytest.fixture(scope="session")
def gpu_bundle(run, tmp_path_factory):
    from steerline.export import TensorRtTarget, Variants, export_run
    from steerline.runtime.errors import MissingExtraError

    try:
        target = TensorRtTarget.find()
    except MissingExtraError as lacking:
        pytest.skip(str(lacking))
    return export_run(
        run, tmp_path_factory.mktemp("bundles") / "gpu", variants=Variants(tensorrt=target)
    )


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    from steerline.export import export_untrained

    return export_untrained("steernet", tmp_path_factory.mktemp("bundles") / "untrained")


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    return shutil.copytree(bundle.folder, tmp_path / "bundle")


@pytest.fixture(scope="session")
def pinned():
    return {"engine": "openvino", "precision": "float32"}


@pytest.fixture(scope="session")
def service(bundle, pinned):
    from steerline.runtime.options import EngineOptions
    from steerline.server import ServiceSettings, served

    with served(
        ServiceSettings(bundle=str(bundle.folder), port=0, options=EngineOptions(**pinned))
    ) as url:
        yield url


@pytest.fixture
def pilot(bundle, pinned):
    """On a fake clock, so that no frame goes stale on a loaded machine."""
    from steerline.runtime import Pilot

    return Pilot.load(bundle.folder, channels="rgb", clock=FakeClock(), **pinned)


@pytest.fixture(scope="module")
def doors(bundle, pinned):
    """A service in this process, on every transport and a fake clock."""
    from inside import open_doors

    with open_doors(bundle, pinned) as opened:
        yield opened


@pytest.fixture(scope="module")
def http(doors):
    with httpx.Client(base_url=doors.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Debian's chromium and chromium-driver are not installed")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-quic", "disable-component-update"):
        options.add_argument(f"--{flag}")
    # The browser's own calls home.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as opened:
        yield opened
