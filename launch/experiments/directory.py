"""The output directory of an experiment, which is tied to one set of settings."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from blockstep.errors import UsageError
from blockstep.utils.files import atomic_path
from blockstep.utils.locks import lock_output_directory

EXPERIMENT_FILE_NAME = "experiment.json"
FORMAT_VERSION = 1


@contextmanager
def open_experiment_directory(directory: Path, settings: Mapping[str, object]) -> Iterator[None]:
    """Lock `directory`. Raise UsageError unless it is empty or was created with the same `settings`."""
    with lock_output_directory(directory, "An experiment"):
        _store_or_verify_settings(directory, {"format": FORMAT_VERSION, **settings})
        yield


def _store_or_verify_settings(directory: Path, settings: Mapping[str, object]) -> None:
    path = directory / EXPERIMENT_FILE_NAME
    if not path.exists():
        if any(directory.glob("[!.]*")):
            raise UsageError(f"{directory} holds other files. Pass an empty or new directory as --out.")
        with atomic_path(path) as temporary_path:
            temporary_path.write_text(json.dumps(settings, indent=2) + "\n")
    try:
        stored = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise UsageError(f"{path} is damaged. Restore it, or pass another --out.") from None
    for name, value in settings.items():
        if stored.get(name) != value:
            raise UsageError(
                f"{directory} was created with {name} {stored.get(name) or 'unset'}, not {value or 'unset'}. "
                "Pass the same value, or another --out."
            )
