"""steerline serve"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import EngineChoice, Record, RecordMegabytes


def serve(
    bundle: Annotated[Path, Argument(help="A folder that export-model wrote.")],
    port: Annotated[int, Option(min=0, max=65535, help="For REST. 0 takes any free port.")] = 8000,
    grpc_port: Annotated[
        int | None, Option(min=0, max=65535, show_default="the one after --port")
    ] = None,
    host: Annotated[
        str, Option(help="Beyond loopback, STEERLINE_TOKEN must be set.")
    ] = "127.0.0.1",
    tls_cert: Annotated[
        str | None, Option(metavar="FILE", help="A PEM certificate, for REST and gRPC.")
    ] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="Its PEM key.")] = None,
    record: Record = None,
    record_megabytes: RecordMegabytes = 2000,
    warm_up: Annotated[
        bool, Option(help="Rehearse just before each frame is due: quicker, for more CPU.")
    ] = True,
    *,
    options: EngineChoice,
) -> None:
    """Answer camera frames with steering commands. SIGHUP swaps in what BUNDLE then holds."""
    from ..server import ServiceSettings
    from ..server.operations.logs import structured_logs
    from ..server.serve import serve as run_service

    settings = ServiceSettings(
        bundle=str(bundle),
        host=host,
        port=port,
        grpc_port=grpc_port,
        warm_up=warm_up,
        options=options,
        tls_cert=tls_cert,
        tls_key=tls_key,
        record=None if record is None else str(record),
        record_megabytes=record_megabytes,
    )
    with structured_logs():
        run_service(settings)
