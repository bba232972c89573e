"""The metadata that blockstep adds to a recording: the task, the episode and the engine version."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import orjson

from blockstep.engine.version import ENGINE_VERSION, LEGACY_ENGINE_VERSION
from blockstep.recordings.logs import PROVENANCE
from blockstep.recordings.members import DamagedRecordingError
from blockstep.tasks.spec import TaskSpec

FORMAT_VERSION = 1

# A script's archive has only Malmo's members, so this comment is appended to its MissionInit.
ENGINE_COMMENT = f"<!-- blockstep engine_version={ENGINE_VERSION} -->"
_ENGINE_COMMENT_PATTERN = re.compile(rb"<!-- blockstep engine_version=([0-9]{1,9}) -->\s*\Z")
_NO_AGENT_PORT = b"<AgentMissionControlPort>0<"  # a mission on a real client always has a nonzero port


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    """The content of blockstep.json."""

    task: TaskSpec
    seed: int
    iteration: int
    step_count: int  # agent steps; one step can send several commands
    success: bool | None = None  # None for an interrupted episode
    fault: str | None = None  # why the episode was dropped, if it was
    engine_version: int | None = ENGINE_VERSION  # None for an episode that ran on a client

    @property
    def map(self) -> int:
        return self.task.layout_seed or 0

    def to_json(self) -> bytes:
        """Serialize with `json`, since orjson rejects the surrogates in a file name that is not UTF-8."""
        data = {
            "version": FORMAT_VERSION,
            "task": self.task.to_json(),
            "seed": self.seed,
            "iteration": self.iteration,
            "steps": self.step_count,
            "success": self.success,
            "fault": self.fault,
            "engine_version": self.engine_version,
        }
        return json.dumps(data).encode()

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        try:
            data, task_text = _parse_json(text)
            if data["version"] != FORMAT_VERSION:
                raise DamagedRecordingError(
                    f"{PROVENANCE} has version {data['version']!r}; upgrade blockstep"
                )
            if not 0 <= data["seed"] < 2**63:
                raise ValueError("seed is out of range")
            engine_version = data.get("engine_version", LEGACY_ENGINE_VERSION)
            return cls(
                task=_parse_task_spec(task_text),
                seed=int(data["seed"]),
                iteration=int(data["iteration"]),
                step_count=int(data["steps"]),
                success=None if data["success"] is None else bool(data["success"]),
                fault=None if data.get("fault") is None else str(data["fault"]),
                engine_version=None if engine_version is None else int(engine_version),
            )
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise DamagedRecordingError(f"{PROVENANCE} cannot be parsed") from error


def parse_engine_version(mission_init: bytes) -> int | None:
    """Return the version of the engine on which a script ran `mission_init`, or None for a client."""
    if comment := _ENGINE_COMMENT_PATTERN.search(mission_init):
        return int(comment[1])
    return LEGACY_ENGINE_VERSION if _NO_AGENT_PORT in mission_init else None


def _parse_json(text: bytes) -> tuple[Any, str | bytes]:
    """Return the data, and its task serialized as a cache key. orjson is faster, but rejects surrogates."""
    try:
        return (data := orjson.loads(text)), orjson.dumps(data.get("task"))
    except orjson.JSONDecodeError:
        return (data := json.loads(text)), json.dumps(data.get("task"))


@lru_cache(maxsize=4)  # the recordings of a run have the same task
def _parse_task_spec(text: str | bytes) -> TaskSpec:
    return TaskSpec.from_json(json.loads(text))
