import random

import pytest
from painted import command
from wire_targets import targets

from steerline.runtime import FrameError
from steerline.server.open_inference import tensors

NAMES = "local request,local reply,rest reply,http inference,grpc inference,jpeg,png,speed"
PIECES = (b"", b"\0", b"\xff" * 9, b"-1", b"1e999", b"9" * 30, b"[" * 3000, b"\x91" * 3000, b"null")


@pytest.fixture(scope="module")
def parsers(bundle):
    return targets(bundle.folder)


@pytest.mark.parametrize("name", NAMES.split(","))
def test_a_mutated_message_is_answered_or_refused_and_never_crashes(parsers, name):
    (parse, sound), chance = parsers[name], random.Random(0)
    for _ in range(1500):
        data = bytearray(sound)
        for _ in range(chance.randint(1, 3)):
            # The structure is at the two ends, and the pixels between.
            at = chance.randint(-300, 450) % max(len(data), 1)
            piece = chance.choice((chance.randbytes(1), chance.randbytes(1), chance.choice(PIECES)))
            data[at : at + chance.choice((len(piece), len(piece), 1))] = piece
        parse(bytes(data))


@pytest.mark.parametrize("values", [[256], [-1], [1.5], [True], ["1"], [None], [[1], 2], []])
def test_a_value_that_is_no_pixel_is_refused_and_not_wrapped_around(values):
    with pytest.raises(FrameError):
        tensors.from_values("image", "UINT8", [1], values)


def test_schemathesis_finds_no_fault(doors, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "steering"\n')
    arguments = ("--checks", checks, "--max-examples", 60, "--seed", 1, "--request-timeout", 60)
    finished = command("schemathesis", "run", f"{doors.url}/openapi.json", *arguments, cwd=tmp_path)
    assert finished.returncode == 0, finished.stdout
    assert "Tested: 13" in finished.stdout
