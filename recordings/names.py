"""Escaping of file names for UTF-8 output."""

import os


def format_path(path: str | os.PathLike[str]) -> str:
    r"""Return `path` with each byte that is not valid UTF-8 escaped, as in `caf\xe9`."""
    return os.fspath(path).encode(errors="surrogateescape").decode(errors="backslashreplace")
