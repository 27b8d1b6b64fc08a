"""Writing drives out in other programs' formats, from their own descriptions."""

import json
import math

import av
import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

_ACKERMANN = "\n".join(
    f"float32 {name}"
    for name in ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
)


def jpeg(frame):
    return cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def video_frames(path):
    with av.open(str(path)) as container:
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def write_video(path, frames, rate, codec="mpeg4"):
    with av.open(str(path), "w") as container:
        options = (
            {"qmin": "2", "qmax": "2"} if codec == "mpeg4" else {"preset": "veryfast", "crf": "14"}
        )
        stream = container.add_stream(codec, rate, options)
        for index, frame in enumerate(frames):
            if not index:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_tub(folder, drives, wheelbase=0.26, full_lock=23):
    """`drives` are (times, curvatures, frames). Donkeycar counts to the right, and logs no speed."""
    (folder / "images").mkdir(parents=True)
    lines, start = [], 1.7e12
    for times, curvatures, frames in drives:
        for time, curvature, frame in zip(times, curvatures, frames, strict=True):
            name = f"{len(lines)}_cam_image_array_.jpg"
            (folder / "images" / name).write_bytes(jpeg(frame))
            angle = -math.degrees(math.atan(wheelbase * curvature)) / full_lock
            record = {
                "_index": len(lines),
                "_timestamp_ms": round(start + 1000 * time),
                "cam/image_array": name,
            }
            lines.append(
                json.dumps(
                    record | {"user/angle": angle, "user/mode": "user", "user/throttle": 0.3}
                )
            )
        start += 1e6
    (folder / "catalog_0.catalog").write_text("\n".join(lines) + "\n")
    (folder / "manifest.json").write_text('[]\n[]\n{}\n{}\n{"deleted_indexes": []}\n')
    return folder


def write_bag(
    path, times, speeds, curvatures, frames, *, motion="odometry", encoding="jpeg", info=None
):
    """ROS 1 for a .bag; otherwise a ROS 2 folder, in MCAP if its name says so. `info` is (K, D)."""
    one = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if one else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(_ACKERMANN, "ackermann_msgs/msg/AckermannDrive"))
    plugin = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
    writer = rosbag1.Writer(path) if one else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    connections = {}

    def make(name, *values):
        return store.types[name.replace("/", "/msg/")](*values)

    def vector(x=0.0, z=0.0):
        return make("geometry_msgs/Vector3", x, 0.0, z)

    def write(topic, name, *values):
        message = make(name, *values)
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
        data = (store.serialize_ros1 if one else store.serialize_cdr)(message, message.__msgtype__)
        writer.write(connections[topic], stamp, data)

    with writer:
        for time, speed, curvature, frame in zip(times, speeds, curvatures, frames, strict=True):
            stamp, (height, width) = round(time * 1e9), frame.shape[:2]
            sent = make("builtin_interfaces/Time", *divmod(stamp, 10**9))
            header = make("std_msgs/Header", *[0] * one, sent, "")
            twist = make("geometry_msgs/Twist", vector(x=speed), vector(z=speed * curvature))
            level, unknown = make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0), np.zeros(36)
            if motion == "odometry":
                pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", 0.0, 0.0, 0.0), level)
                both = (
                    make("geometry_msgs/PoseWithCovariance", pose, unknown),
                    make("geometry_msgs/TwistWithCovariance", twist, unknown),
                )
                write("/odom", "nav_msgs/Odometry", header, "", *both)
            if motion == "imu":
                write(
                    "/imu",
                    "sensor_msgs/Imu",
                    header,
                    level,
                    unknown[:9],
                    twist.angular,
                    unknown[:9],
                    vector(),
                    unknown[:9],
                )
                write("/cmd_vel", "geometry_msgs/Twist", twist.linear, vector(z=9.0))
            if motion == "twist":
                write("/cmd_vel", "geometry_msgs/Twist", twist.linear, twist.angular)
            if motion == "ackermann":
                write(
                    "/drive",
                    "ackermann_msgs/AckermannDrive",
                    math.atan(2.5 * curvature),
                    0.0,
                    speed,
                    0.0,
                    0.0,
                )
            if info:
                region = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
                lens = np.array(info[1], float), np.array(info[0], float), np.zeros(9), np.zeros(12)
                write(
                    "/front/camera_info",
                    "sensor_msgs/CameraInfo",
                    header,
                    height,
                    width,
                    "plumb_bob",
                    *lens,
                    0,
                    0,
                    region,
                )
            stamp += 30_000_000  # an image arrives later than it was taken
            if encoding == "jpeg":
                write(
                    "/front/image/compressed",
                    "sensor_msgs/CompressedImage",
                    header,
                    "jpeg",
                    np.frombuffer(jpeg(frame), np.uint8),
                )
                continue
            pixels = frame[..., ::-1] if encoding == "bgr8" else frame
            if encoding == "bayer_rggb8":
                pixels = frame[..., 1].copy()
                pixels[::2, ::2], pixels[1::2, 1::2] = frame[::2, ::2, 0], frame[1::2, 1::2, 2]
            rows = np.pad(pixels.reshape(height, -1), ((0, 0), (0, 4)))
            write(
                "/front/image",
                "sensor_msgs/Image",
                header,
                height,
                width,
                encoding,
                0,
                rows.shape[1],
                rows.ravel(),
            )
    return path
