"""Checkpoints. A checkpoint is one safetensors file: the arrays, and everything else as a JSON header."""

import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import safetensors
import safetensors.numpy

from blockstep.agents.array_types import NamedArrays
from blockstep.agents.checkpoint_migration import migrate_header
from blockstep.agents.config import CONFIG_TYPES, AgentConfig
from blockstep.errors import BlockstepError, UsageError
from blockstep.tasks.spec import TaskSpec
from blockstep.utils.files import atomic_path

CHECKPOINT_FILE_NAME = "checkpoint.safetensors"
FORMAT_VERSION = 4  # `checkpoint_migration` describes the earlier formats


class Counters(msgspec.Struct):
    """The totals of a training run. Each field's `name` is its stored key."""

    steps: int = msgspec.field(default=0, name="steps")
    seconds: float = msgspec.field(default=0.0, name="seconds")
    episodes: int = msgspec.field(default=0, name="episodes")
    # The number of sessions opened so far, from which each new session's seed is derived.
    bridges: int = msgspec.field(default=0, name="bridges")


class Budget(msgspec.Struct, frozen=True):
    """The counter value at which training ends. Each field's `name` is its stored key."""

    unit: Literal["steps", "seconds"] = msgspec.field(name="unit")
    total: float = msgspec.field(name="total")
    start: float = msgspec.field(default=0, name="start")  # the amount used by a dojo network's skills

    def get_amount_used(self, counters: Counters) -> float:
        """Return the counter that is measured in `unit`."""
        return counters.steps if self.unit == "steps" else counters.seconds

    def get_fraction_used(self, counters: Counters) -> float:
        """Return the progress from `start` to `total`, at most 1."""
        return min(1.0, (self.get_amount_used(counters) - self.start) / (self.total - self.start))


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint:
    """Everything that is needed to run an agent or to resume its training."""

    task: TaskSpec
    config: AgentConfig
    seed: int
    budget: Budget
    counters: Counters = field(default_factory=Counters)
    arrays: NamedArrays = field(default_factory=dict)  # weights and optimiser state; empty before training
    skills: dict[str, "Checkpoint"] = field(default_factory=dict)  # a dojo network's modules
    # A frame with a longer last axis is read as channels-first. Only migrated checkpoints have a limit.
    max_last_axis_channels: int | None = None

    @property
    def is_finished(self) -> bool:
        return self.budget.get_fraction_used(self.counters) >= 1

    def with_encoding(self, encoding: str | None) -> Self:
        """Return a copy whose task uses the mission `encoding`."""
        return replace(self, task=replace(self.task, encoding=encoding))


def save_checkpoint(checkpoint: Checkpoint, directory: Path) -> None:
    """Atomically replace the checkpoint file in `directory`."""
    header = json.dumps(_encode_header(checkpoint))
    arrays = checkpoint.arrays | merge_skill_arrays(skill.arrays for skill in checkpoint.skills.values())
    metadata = {"blockstep": str(FORMAT_VERSION), "run": header, "crc32": _compute_checksum(header, arrays)}
    with atomic_path(directory / CHECKPOINT_FILE_NAME) as path, path.open("wb") as file:
        file.write(safetensors.numpy.save(arrays, metadata))
        file.flush()
        os.fsync(file.fileno())


def load_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    """Load a checkpoint of any format up to the current one. `path` is the file or its run directory."""
    path = Path(path)
    file_path = path if path.is_file() else path / CHECKPOINT_FILE_NAME
    if not file_path.is_file():
        raise UsageError(
            f"There is no checkpoint in {path}. Pass a directory written by `blockstep train --out`."
        )
    damaged_error = BlockstepError(
        f"{file_path} is damaged, or is not a blockstep checkpoint. Restore a backup, or train again."
    )
    try:
        with safetensors.safe_open(file_path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version = int(metadata["blockstep"])
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError):
        raise damaged_error from None
    if version > FORMAT_VERSION:
        raise BlockstepError(
            f"{file_path} has format {version}, which needs a newer blockstep. Upgrade blockstep."
        )
    if metadata.get("crc32") != _compute_checksum(metadata.get("run", ""), arrays):
        raise damaged_error
    return _decode_checkpoint(migrate_header(json.loads(metadata["run"]), version), arrays)


def merge_skill_arrays(skill_arrays: Iterable[NamedArrays]) -> NamedArrays:
    """Merge the arrays of several skills, prefixing each name with its skill's index and a colon."""
    return {
        f"{index}:{name}": array
        for index, arrays in enumerate(skill_arrays)
        for name, array in arrays.items()
    }


def get_skill_arrays(arrays: NamedArrays, index: int) -> NamedArrays:
    """Return the arrays of skill `index` from the result of `merge_skill_arrays`."""
    prefix = f"{index}:"
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _encode_header(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "task": checkpoint.task.to_json(),
        "algorithm": checkpoint.config.algorithm,
        "config": msgspec.to_builtins(checkpoint.config),
        "seed": checkpoint.seed,
        "budget": msgspec.to_builtins(checkpoint.budget),
        "counters": msgspec.to_builtins(checkpoint.counters),
        "skills": {name: _encode_header(skill) for name, skill in checkpoint.skills.items()},
        "max_last_axis_channels": checkpoint.max_last_axis_channels,
    }


def _decode_checkpoint(header: dict[str, Any], arrays: NamedArrays) -> Checkpoint:
    if header["algorithm"] not in CONFIG_TYPES:
        raise BlockstepError(
            f"The checkpoint's algorithm, {header['algorithm']}, needs a newer blockstep. Upgrade blockstep."
        )
    return Checkpoint(
        task=TaskSpec.from_json(header["task"]),
        config=msgspec.convert(header["config"], CONFIG_TYPES[header["algorithm"]]),
        seed=header["seed"],
        budget=msgspec.convert(header["budget"], Budget),
        counters=msgspec.convert(header["counters"], Counters),
        arrays={name: array for name, array in arrays.items() if ":" not in name},
        skills={
            name: _decode_checkpoint(skill_header, get_skill_arrays(arrays, index))
            for index, (name, skill_header) in enumerate(header["skills"].items())
        },
        max_last_axis_channels=header["max_last_axis_channels"],
    )


def _compute_checksum(header: str, arrays: NamedArrays) -> str:
    checksum = zlib.crc32(header.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes(), checksum)
    return str(checksum)
