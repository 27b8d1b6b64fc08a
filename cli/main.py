"""The two programs: `steerline` and `export-model`."""

import sys
from collections.abc import Callable

import typer

from . import (
    bench,
    delay_limit,
    demo,
    distil,
    doctor,
    drive,
    export,
    generate,
    import_log,
    models,
    pilot,
    replay,
    serve,
    show,
    stress,
    study,
    sweep,
    train,
)
from .console import errors, show_notes
from .parsing import Lenient, with_groups

_EXTRAS = {
    **dict.fromkeys(
        ("torch", "torchvision", "timm", "safetensors", "tensorboard", "loky"), "train"
    ),
    **dict.fromkeys(
        ("numba", "onnx", "onnx_ir", "onnxscript", "rosbags", "scipy", "textalloc"), "train"
    ),
    **dict.fromkeys(("httpx", "psutil"), "peers"),
    "matplotlib": "plots",
    "onnxruntime": "cpu",
    "ray": "ray",
}


def _program(summary: str, commands: dict[str, Callable[..., None]]) -> typer.Typer:
    app = typer.Typer(
        help=summary, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
    )
    for name, command in commands.items():
        app.command(name, cls=Lenient)(with_groups(command))
    return app


def _run(app: typer.Typer) -> None:
    show_notes()
    try:
        app()
    except Exception as error:
        message = _explain(error)
        if message is None:
            raise
        errors.print(f"Error: {message}", style="red")
        sys.exit(1)


def _explain(error: Exception) -> str | None:
    """The message for a user's mistake; None for a fault of ours, which keeps its traceback."""
    from ..runtime.errors import MissingExtraError, SteerlineError

    if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
        return str(MissingExtraError(error.name, _EXTRAS[error.name]))
    if isinstance(error, UnicodeEncodeError) and "surrogates" in error.reason:
        name = error.object[max(error.start - 60, 0) : error.end + 20]
        return f"A name is not in UTF-8: {name!r}. Rename that file or folder."
    if isinstance(error, MemoryError):
        return "The memory ran out. Stop other programs, or ask for less at once."
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{error.filename or 'A file'}: {error.strerror}. Check the path, permissions and disk."
        )
    return str(error) if isinstance(error, SteerlineError) else None


def steerline() -> None:
    commands: dict[str, Callable[..., None]] = {
        "demo": demo.demo,
        "models": models.models,
        "train": train.train,
        "sweep": sweep.sweep,
        "distil": distil.distil,
        "export": export.export,
        "serve": serve.serve,
        "drive": drive.drive,
        "delay-limit": delay_limit.delay_limit,
        "bench": bench.bench,
        "stress": stress.stress,
        "pilot": pilot.pilot,
        "replay": replay.replay,
        "study": study.study,
        "doctor": doctor.doctor,
    }
    app = _program("Train, export, serve and test camera-to-steering networks.", commands)
    traces: dict[str, Callable[..., None]] = {
        "import": import_log.import_log,
        "show": show.show,
        "generate": generate.generate,
    }
    app.add_typer(_program("Drives on disk.", traces), name="traces")
    _run(app)


def export_model() -> None:
    _run(_program("", {"export-model": export.export}))
