import contextlib
import socket
import ssl
import stat

import grpc
import httpx
import pytest
import trustme
from inside import open_doors
from painted import road_frame

from steerline.client import connect, wire
from steerline.client.transports.local import LocalTransport
from steerline.runtime import ServiceError
from steerline.server import ServiceSettings, served
from steerline.server.rest import limits as http_limits

TOKEN = "a secret of some length"


@pytest.fixture(scope="module")
def locked(bundle, pinned, tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "stranger.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    tls = {"tls_cert": str(folder / "cert.pem"), "tls_key": str(folder / "key.pem")}
    with open_doors(bundle, pinned, TOKEN, **tls) as doors:
        doors.folder = folder
        yield doors


@pytest.mark.parametrize("transport", ["local", "rest", "grpc"])
def test_every_transport_works_with_a_token_and_tls(locked, transport):
    options = {"token": TOKEN, "tls_ca": locked.folder / "ca.pem", "transport": transport}
    with connect(locked.url, channels="rgb", **options) as driver:
        assert driver.steer_batch([road_frame()], streams=["a"], now=0)[0].status == "ok"


@pytest.mark.parametrize("scheme", ["https", "grpcs"])
def test_a_wrong_token_a_strange_certificate_or_plain_text_gets_nowhere(locked, scheme):
    url = locked.url if scheme == "https" else f"grpcs://{locked.grpc}"
    for token in (None, "guess"):
        with pytest.raises(ServiceError, match="token"):
            connect(url, channels="rgb", token=token, tls_ca=locked.folder / "ca.pem")
    with pytest.raises(ServiceError, match=r"(?i)certificate"):
        connect(url, channels="rgb", token=TOKEN, tls_ca=locked.folder / "stranger.pem")
    with pytest.raises(ServiceError, match="No answer"):
        connect(url.replace("s://", "://"), channels="rgb", token=TOKEN)


def test_the_local_socket_is_its_owners_and_needs_the_token_too(locked):
    assert stat.S_IMODE(locked.local.stat().st_mode) == 0o600
    assert stat.S_IMODE(locked.local.parent.stat().st_mode) == 0o700
    with pytest.raises(ServiceError, match="token"):
        LocalTransport(locked.local.name, "guess").describe(2**31)


def test_only_pages_without_data_open_without_the_token(locked):
    trust = ssl.create_default_context(cafile=locked.folder / "ca.pem")
    with httpx.Client(base_url=locked.url, verify=trust, trust_env=False) as client:
        assert client.get("/").status_code == 200
        paths = client.get("/openapi.json").json()["paths"]
        assert {client.get(path).status_code for path in (*paths, wire.BATCH_PATH)} == {401}
        headers = {"Authorization": f"Bearer {TOKEN}", "Origin": "https://site.example"}
        assert client.get("/v1/live", headers=headers).status_code == 403


def test_grpc_refuses_a_web_page_and_an_oversized_message(doors):
    with grpc.insecure_channel(doors.grpc) as channel:
        call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        with pytest.raises(grpc.RpcError, match="other sites"):
            call(b"", metadata=[("origin", "http://site.example")])
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            call(bytes(wire.MAX_MESSAGE_BYTES + 1))


def heard(peer):
    with contextlib.suppress(ConnectionResetError):
        return peer.recv(100)
    return b""


def test_the_local_socket_hangs_up_on_an_oversized_length(doors):
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(str(doors.local))
        peer.sendall((wire.MAX_MESSAGE_BYTES + 1).to_bytes(4, "little"))
        assert heard(peer) == b""


def test_an_endless_head_is_refused(doors):
    with socket.create_connection(("127.0.0.1", doors.port), 60) as peer:
        peer.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * http_limits.MAX_HEAD_BYTES)
        assert heard(peer).startswith(b"HTTP/1.1 400")


def test_a_stalled_request_holds_nobody_up_and_is_dropped(doors, http, monkeypatch):
    half = b"POST /v1/steer HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900\r\n\r\nhalf"
    with socket.create_connection(("127.0.0.1", doors.port), 60) as peer:
        peer.sendall(half)
        assert http.get("/v1/ready").status_code == 200
    monkeypatch.setattr(http_limits, "REQUEST_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", doors.port), 60) as peer:
        peer.sendall(half)
        assert heard(peer) == b""


@pytest.mark.parametrize(
    ("settings", "token", "message"),
    [
        ({"host": "0.0.0.0"}, "", "STEERLINE_TOKEN"),
        ({"host": "0.0.0.0"}, "short", "16 characters"),
        ({"tls_cert": __file__}, "", "both"),
        ({"tls_cert": __file__, "tls_key": __file__}, "", "PEM"),
    ],
)
def test_an_unsafe_start_is_refused(tmp_path, monkeypatch, settings, token, message):
    monkeypatch.setenv("STEERLINE_TOKEN", token)
    # No bundle is there, so even a broken guard would stop before serving.
    settings = ServiceSettings(bundle=str(tmp_path), port=0, **settings)
    with pytest.raises(ServiceError, match=message), served(settings):
        pass


def test_a_taken_grpc_port_is_named(doors, tmp_path):
    settings = ServiceSettings(
        bundle=str(tmp_path), port=0, grpc_port=int(doors.grpc.split(":")[1])
    )
    with pytest.raises(ServiceError, match=r"in use.*--grpc-port"), served(settings):
        pass
