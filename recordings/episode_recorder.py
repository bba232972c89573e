"""Recording of one lock-step episode to an archive, and recovery of episodes whose process was killed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain, count
from pathlib import Path
from time import time as now

from blockstep.engine.version import ENGINE_VERSION
from blockstep.mission_xml.diagnostics.compatibility import find_dialects
from blockstep.mission_xml.messages import create_mission_init, write_mission_ended, write_mission_init
from blockstep.mission_xml.problems import MissionError
from blockstep.mission_xml.rewards import add_rewards
from blockstep.recordings import logs
from blockstep.recordings.logs import Rewards
from blockstep.recordings.members import DamagedRecordingError, iter_members
from blockstep.recordings.metadata import Provenance
from blockstep.recordings.write_ahead_log import WriteAheadLog, iter_orphaned_logs
from blockstep.recordings.writer import FRAME_RATE, ArchiveWriter, save_without_overwriting
from blockstep.tasks.client import ClientStep
from blockstep.tasks.task import Task

_MIN_TIME_STEP = timedelta(microseconds=1)
_MAX_TASK_NAME_LENGTH = 60  # characters, in an archive's file name


class EpisodeRecorder:
    """Collects the steps of one episode in memory, and saves them as an archive.

    Timestamps increase strictly even if the system clock does not, so a step's commands always lie between
    the previous observation and their own. With `log_directory`, each step is also appended to a
    write-ahead log in that directory, for `recover_episodes`.
    """

    def __init__(
        self,
        task: Task,
        seed: int,
        iteration: int,
        reset_step: ClientStep,
        time: float | None = None,
        log_directory: Path | None = None,
        on_engine: bool = True,
    ) -> None:
        self.step_count = 0
        self.iteration = iteration
        self._task = task
        self._provenance = Provenance(
            task=task.spec,
            seed=seed,
            iteration=iteration,
            step_count=0,
            engine_version=ENGINE_VERSION if on_engine else None,
        )
        self._archive = ArchiveWriter(_format_mission_init(task, 0 if task.spec.xml else seed))
        self._log = WriteAheadLog(log_directory, self._provenance.to_json()) if log_directory else None
        self._time = datetime.min.replace(tzinfo=UTC)
        for name in (logs.COMMANDS, logs.OBSERVATIONS, logs.REWARDS, logs.DECISIONS):
            self._archive.add_content(name)
        # A reset has no reward and no ending. The first step reports those of the mission's first tick.
        self._reset_step = reset_step
        self._record_client_step(replace(reset_step, rewards={}, ending=None), time)

    def record_step(
        self,
        action: int,
        client_step: ClientStep,
        q_values: Sequence[float] | None = None,
        time: float | None = None,
    ) -> None:
        """Record `action` and its result. `time` is the Unix time of `client_step`, by default now."""
        self.step_count += 1
        self._time += _MIN_TIME_STEP
        decision = " ".join([str(action), *(f"{value:.6g}" for value in q_values or ())])
        self._archive.add_log_line(logs.DECISIONS, self._time, decision.encode())
        for command in self._task.commands(action):
            self._archive.add_command(self._time, command)
        rewards = get_step_rewards(client_step, self._reset_step if self.step_count == 1 else None)
        self._record_client_step(replace(client_step, rewards=rewards), time)

    def save(self, directory: Path, success: bool | None = None, fault: str | None = None) -> Path:
        """Write the archive under an unused name in `directory`, and return its path."""
        provenance = replace(self._provenance, step_count=self.step_count, success=success, fault=fault)
        path = _save_archive(self._archive, provenance, directory)
        self.discard_log()
        return path

    def discard_log(self) -> None:
        """Delete the write-ahead log, if there is one."""
        if self._log:
            self._log.delete_file()

    def _record_client_step(self, client_step: ClientStep, time: float | None) -> None:
        self._time = max(datetime.fromtimestamp(time or now(), UTC), self._time + _MIN_TIME_STEP)
        if client_step.observation:
            self._archive.add_observation(self._time, client_step.observation)
        if client_step.rewards:
            self._archive.add_reward(self._time, client_step.rewards)
        if client_step.frame is not None:
            pose = logs.get_observed_pose(client_step.observation)
            frame_rate = FRAME_RATE // self._task.ticks_per_step
            self._archive.add_frame(self._time, client_step.frame, pose, frames_per_second=frame_rate)
        if client_step.ending:
            # As in Malmo, the reward in MissionEnded equals the last reward line.
            ending = replace(client_step.ending, rewards=client_step.rewards)
            self._archive.add_content(logs.MISSION_ENDED, write_mission_ended(ending).encode())
        if self._log:
            self._log.append_changes(self._archive.members)


def get_step_rewards(client_step: ClientStep, reset_step: ClientStep | None) -> Rewards:
    """Return a step's rewards by the mission's dimensions. Pass `reset_step` only for the first step."""
    if client_step.mission_rewards is None:
        return client_step.rewards
    first_tick_rewards = reset_step and reset_step.mission_rewards
    return add_rewards(dict(client_step.mission_rewards), first_tick_rewards or {})


def recover_episodes(directory: Path) -> None:
    """Convert the write-ahead logs of killed processes in `directory` to archives marked as dropped."""
    for records in iter_orphaned_logs(directory):
        # These errors mean that the process was killed before it logged the reset.
        with suppress(DamagedRecordingError, ValueError, KeyError):
            header, reset_record, *step_records = records
            provenance = Provenance.from_json(header[logs.PROVENANCE])
            archive = ArchiveWriter(reset_record.pop(logs.MISSION_INIT).decode())
            for record in (reset_record, *step_records):
                for name, content in record.items():
                    archive.add_content(name, content)
            provenance = replace(provenance, step_count=len(step_records), fault="Its bridge was killed.")
            if not _is_saved(archive, provenance, directory):
                _save_archive(archive, provenance, directory)


def _is_saved(archive: ArchiveWriter, provenance: Provenance, directory: Path) -> bool:
    """Return whether the process was killed after it saved this episode, but before it deleted the log.

    The timestamps of the logged lines identify the episode.
    """
    names = (logs.OBSERVATIONS, logs.DECISIONS)
    expected = {name: b"".join(archive.members.get(name, ())) for name in names}
    for path in directory.glob(f"*-map{provenance.map}-rep{provenance.iteration}.tgz"):
        with suppress(DamagedRecordingError):
            members = (
                (member_path.rpartition("/")[2], content) for member_path, _, content in iter_members(path)
            )
            actual = {name: b"".join(content) for name, content in members if name in names}
            if actual == expected and any(expected.values()):
                return True
    return False


def _save_archive(archive: ArchiveWriter, provenance: Provenance, directory: Path) -> Path:
    archive.add_content(logs.PROVENANCE, provenance.to_json())
    task_name = re.sub(r"[^\w-]+", "_", Path(provenance.task.name).stem)[:_MAX_TASK_NAME_LENGTH]
    if provenance.fault:
        task_name += ".dropped"
    prefixes = chain([task_name], (f"{task_name}.{copy_number}" for copy_number in count(2)))
    paths = (directory / f"{prefix}-map{provenance.map}-rep{provenance.iteration}.tgz" for prefix in prefixes)
    return save_without_overwriting(archive.build_archive(), paths)


@lru_cache(maxsize=1)  # a mission file can be large, and is the same for every seed
def _format_mission_init(task: Task, seed: int) -> str:
    """Return the MissionInit in Malmo's dialect, or in MineRL's if the mission requires it."""
    mission = task.mission(seed)
    for dialect in ("malmo", "minerl") if "malmo" in find_dialects(mission) else ("minerl",):
        with suppress(MissionError):
            return write_mission_init(create_mission_init(mission, dialect))
    return write_mission_init(create_mission_init(mission, "minerl-1.0"))
