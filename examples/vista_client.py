"""Your own VISTA script, steered by a running service: python vista_client.py TRACE URL"""

import sys

from steerline.client import connect
from steerline.sim_bridge.real_vista import mend_vista

if len(sys.argv) != 3:
    sys.exit(__doc__)
trace, url = sys.argv[1:]
vista = mend_vista()  # in place of `import vista`

with connect(url, channels="bgr") as driver:  # VISTA's frames are BGR
    camera = driver.deployment.manifest.camera
    world = vista.World([trace], {"road_width": 4, "reset_mode": "segment_start"})
    car = world.spawn_agent({"wheel_base": 2.8})
    car.spawn_camera({"name": "camera_front", "size": (camera.height, camera.width)})
    world.reset()
    curvature = 0.0
    for step in range(90):
        frame = car.observations["camera_front"]
        (command,) = driver.steer_batch([frame], streams=["car"], speed=[10.0], now=step / 30)
        if command.usable:
            curvature = command.curvature
        car.step_dynamics([curvature, 10.0], dt=1 / 30)
        car.step_sensors()
print(f"After 30 m the car is {abs(car.relative_state.x):.2f} m from the recorded path.")
