"""Pieces of messages."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def first_line(problem: BaseException) -> str:
    """Of another library's error, to go inside a sentence of ours."""
    return (str(problem).strip() or type(problem).__name__).splitlines()[0].rstrip(".")
