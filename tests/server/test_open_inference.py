"""Triton's own client, unmodified, in the same process as ours."""

import queue
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_tools import protoc
from painted import road_frame, squares
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from steerline.client import connect
from steerline.runtime import preprocess
from steerline.server.open_inference import grpc_schema

FRAMES = np.stack([road_frame(offset=0.6), road_frame(offset=-0.6)])
BLACK = np.zeros((1, 48, 160, 3), np.uint8)


def inputs(module, binary=True, **tensors):
    made = []
    for name, values in tensors.items():
        tensor = np.asarray(values)
        made.append(module.InferInput(name, list(tensor.shape), np_to_triton_dtype(tensor.dtype)))
        made[-1].set_data_from_numpy(tensor, **({} if binary else {"binary_data": False}))
    return made


@pytest.fixture(params=["http-json", "http-binary", "grpc-unary", "grpc-streaming"])
def triton(request, doors):
    """The client, and a function that infers in this test's way."""
    way = request.param
    module = tritonclient.http if "http" in way else tritonclient.grpc
    client = module.InferenceServerClient(
        f"127.0.0.1:{doors.port}" if "http" in way else doors.grpc
    )
    replies = queue.Queue()

    def infer(options=None, **tensors):
        given, options = inputs(module, way != "http-json", **tensors), dict(options or {})
        if way == "http-json":
            names = ("curvature", "status")
            options["outputs"] = [module.InferRequestedOutput(n, binary_data=False) for n in names]
        if way != "grpc-streaming":
            return client.infer("steering", given, **options)
        client.async_stream_infer("steering", given, **options)
        result, error = replies.get(timeout=60)
        if error:
            raise error
        return result

    if way == "grpc-streaming":
        client.start_stream(lambda result, error: replies.put((result, error)))
    yield client, infer, way
    client.close()


def statuses(result):
    return [s if isinstance(s, str) else s.decode() for s in result.as_numpy("status")]


def test_every_transport_gives_the_engines_own_curvature(triton, doors, pilot):
    views = np.stack([preprocess(f, pilot.deployment.manifest.camera, "rgb") for f in FRAMES])
    expected = pilot._engine.infer(views)["curvature"].tolist()
    assert expected[0] < expected[1]
    result = triton[1]({"request_id": "r7"}, image=views)
    assert result.as_numpy("curvature").tolist() == expected
    assert statuses(result) == ["ok", "ok"]
    response = result.get_response()
    assert (response["id"] if "http" in triton[2] else response.id) == "r7"
    assert triton[1](image=FRAMES[:1]).as_numpy("curvature").tolist() == expected[:1]
    for transport in ("local", "rest", "grpc"):
        with connect(doors.url, channels="rgb", transport=transport) as driver:
            commands = driver.steer_batch(FRAMES, streams=["a", "b"], now=0.0)
        assert [command.curvature for command in commands] == expected


def test_speed_and_time_act_and_a_fault_is_an_error(triton):
    _, infer, way = triton
    sequence = {"sequence_id": way}
    good = infer(sequence, image=FRAMES[1:], speed=np.float32([40]), captured_at=[7.0])
    assert statuses(good) == ["limited"]
    assert good.as_numpy("curvature") == pytest.approx([3 / 40**2])
    assert statuses(infer(sequence, image=BLACK, captured_at=[7.03])) == ["held"]
    with pytest.raises(InferenceServerException, match="fault: the frame is blank"):
        infer(sequence, image=BLACK, captured_at=[7.3])
    with pytest.raises(InferenceServerException, match="400 ms old"):
        infer(image=FRAMES[:1], age=[0.4])
    assert statuses(infer(sequence, image=FRAMES[:1], captured_at=[7.4])) == ["ok"]


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"image": BLACK.astype(np.float32)}, "must be UINT8"),
        ({"image": BLACK.transpose(0, 3, 1, 2)}, "height, width, 3"),
        ({"image": BLACK[:, :40]}, "160×40"),
        ({"image": BLACK, "captured_at": np.float32([1.7e9])}, "as FP64"),
        ({"picture": BLACK}, "no input 'picture'"),
        ({"image": BLACK, "speed": [1.0, 2.0]}, "one value for each image"),
    ],
)
def test_a_wrong_tensor_is_told_why(triton, tensors, message):
    with pytest.raises(InferenceServerException, match=message):
        triton[1](**tensors)


def test_it_describes_itself(triton):
    client, _, way = triton
    as_json = {} if "http" in way else {"as_json": True}
    assert all(
        [client.is_server_live(), client.is_server_ready(), client.is_model_ready("steering")]
    )
    assert client.get_server_metadata(**as_json)["name"] == "steerline"
    described = client.get_model_metadata("steering", "1", **as_json)
    assert (described["inputs"][0]["name"], described["outputs"][0]["name"]) == (
        "image",
        "curvature",
    )
    config = client.get_model_config("steering", **as_json)
    image, speed = config.get("config", config)["input"][:2]
    assert (image["data_type"], speed["data_type"], speed["optional"]) == (
        "TYPE_UINT8",
        "TYPE_FP64",
        True,
    )
    with pytest.raises(InferenceServerException, match="only model"):
        client.get_model_metadata("other")


def test_values_may_be_listed_in_place_of_raw_contents(doors):
    image = {"name": "image", "datatype": "UINT8", "shape": FRAMES[:1].shape}
    request = service_pb2.ModelInferRequest(model_name="steering", inputs=[image])
    with grpc.insecure_channel(doors.grpc) as channel:
        call = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
        request.raw_input_contents.append(FRAMES[0].tobytes())
        expected = call(request).raw_output_contents[0]
        del request.raw_input_contents[:]
        request.inputs[0].contents.uint_contents.extend(FRAMES[0].ravel().tolist())
        assert call(request).raw_output_contents[0] == expected


def test_our_schema_is_a_part_of_tritons():
    def compare(ours, theirs):
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            assert (field.number, field.type, field.is_repeated) == (
                other.number,
                other.type,
                other.is_repeated,
            )
            if field.message_type:
                compare(field.message_type, other.message_type)
            for value in field.enum_type.values if field.enum_type else ():
                assert other.enum_type.values_by_name[value.name].number == value.number

    published = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods_by_name
    methods = grpc_schema.POOL.FindServiceByName(grpc_schema.SERVICE).methods
    assert len(methods) == 8
    for method in methods:
        compare(method.input_type, published[method.name].input_type)
        compare(method.output_type, published[method.name].output_type)


def test_health_and_reflection(doors):
    with grpc.insecure_channel(doors.grpc) as channel:
        check = health_pb2.HealthCheckRequest(service=grpc_schema.SERVICE)
        assert health_pb2_grpc.HealthStub(channel).Check(check).status == 1
        database = ProtoReflectionDescriptorDatabase(channel)
        services = list(database.get_services())
        assert len(services) == 3
        for name in services:
            assert database.FindFileContainingSymbol(name).service[0].name == name.split(".")[-1]


def test_a_held_number_is_an_error_for_a_client_that_does_not_ask_for_the_status(doors):
    module = tritonclient.grpc
    options = {"sequence_id": "blind", "outputs": [module.InferRequestedOutput("curvature")]}
    with module.InferenceServerClient(doors.grpc) as client:
        client.infer("steering", inputs(module, image=FRAMES[:1], captured_at=[1.0]), **options)
        with pytest.raises(InferenceServerException, match="held: the frame is blank"):
            client.infer("steering", inputs(module, image=BLACK, captured_at=[1.03]), **options)


def test_take_over_is_an_output(triton, bundle):
    views = np.stack([bundle.typical_view(), squares()])
    if triton[2] == "http-json":
        asked = [tritonclient.http.InferRequestedOutput("take_over", binary_data=False)]
        result = triton[0].infer("steering", inputs(tritonclient.http, image=views), outputs=asked)
    else:
        result = triton[1](image=views)
    assert result.as_numpy("take_over").tolist() == [False, True]


def test_the_compiled_schema_is_the_protos(tmp_path):
    folder = Path(grpc_schema.__file__).parent
    protoc.main(["", f"-I{folder}", f"--descriptor_set_out={tmp_path / 'set'}", "inference.proto"])
    assert (tmp_path / "set").read_bytes() == (folder / "inference.binpb").read_bytes()
