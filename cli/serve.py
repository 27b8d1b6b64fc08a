"""steerline serve"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .console import errors
from .options import AllowUntrained, EngineName, PrecisionName

if TYPE_CHECKING:
    from ..runtime.driver import Deployment


def serve(
    bundle: Annotated[Path, Argument(help="A folder that export-model wrote.")],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[
        str, Option(help="Beyond loopback, STEERLINE_TOKEN must be set.")
    ] = "127.0.0.1",
    engine: EngineName = None,
    precision: PrecisionName = None,
    allow_untrained: AllowUntrained = False,
) -> None:
    """Answer camera frames with steering commands, over HTTP."""
    from ..server import ServiceSettings
    from ..server.serve import serve as run_service

    settings = ServiceSettings(
        bundle=str(bundle),
        host=host,
        port=port,
        engine=engine,
        precision=precision,
        allow_untrained=allow_untrained,
    )
    run_service(settings, _announce)


def _announce(url: str, deployment: "Deployment") -> None:
    errors.print(
        f"Serving {deployment.manifest.provenance.architecture} ({deployment.engine}) at {url}"
    )
