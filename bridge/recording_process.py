"""A background process that turns action logs into archives, so that recording does not slow down training.

An episode is a function of its seed and its actions, so the process replays it on the engine. It checks every
reward against the one that the agent received.
"""

import os
import signal
import socket
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

import msgpack

from blockstep.errors import BlockstepError
from blockstep.processes.handle import SubprocessHandle
from blockstep.recordings.episode_recorder import EpisodeRecorder
from blockstep.tasks.registry import build_task
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import TaskEnv
from blockstep.utils.signals import block_signal

FLUSH_INTERVAL_SECONDS = 0.25  # logs are sent in batches, because waking the process costs more than a log
MAX_BACKLOG_BYTES = 8 * 2**20  # above this, `send` blocks
MAX_ERROR_BYTES = 4096
TIMEOUT_SECONDS = 600.0  # without progress
UNICODE_ERRORS = "surrogateescape"  # a task's file name need not be UTF-8


class ActionLog(NamedTuple):
    """The data from which one episode can be replayed."""

    seed: int
    iteration: int
    start_time: float  # seconds since the epoch
    steps: list[tuple[int, float, list[float] | None, float]]  # action, reward, Q-values, timestamp


class RecordingProcess(SubprocessHandle):
    """Writes archives to `directory`. If its parent dies, it writes the logs already received, and exits."""

    def __init__(self, task: TaskSpec, directory: Path) -> None:
        self._socket, child_socket = socket.socketpair()
        with child_socket, block_signal(signal.SIGTERM):  # a job scheduler sends it to every process
            # A new process group avoids Ctrl-C. A new session would make Linux ignore the low priority.
            super().__init__(
                [sys.executable, "-P", "-m", __name__, directory.resolve()],
                stdin=child_socket.fileno(),
                stdout=child_socket.fileno(),
                process_group=0,
            )
        if sys.platform == "linux":  # it gets only the CPU time that training leaves idle
            os.sched_setscheduler(self._process.pid, os.SCHED_IDLE, os.sched_param(0))
        self._packer = msgpack.Packer(unicode_errors=UNICODE_ERRORS)
        self._backlog = bytearray(self._packer.pack(task.to_json()))
        self._flush(max_backlog_bytes=0)

    def send(self, log: ActionLog, success: bool | None, fault: str | None) -> None:
        self._backlog += self._packer.pack((log, success, fault))
        if time.monotonic() > self._next_flush_time:
            self._flush(MAX_BACKLOG_BYTES)

    def close(self) -> None:
        """Wait until every archive is written. Raise BlockstepError if the process fails."""
        if self._process.returncode is not None:
            return
        with self._socket:
            self._flush(max_backlog_bytes=0)
            self._socket.shutdown(socket.SHUT_WR)
            if self.wait(TIMEOUT_SECONDS) != 0:
                raise self._kill_and_read_error()

    def _flush(self, max_backlog_bytes: int) -> None:
        """Send as much as the socket accepts. Block while the backlog exceeds `max_backlog_bytes`."""
        self._next_flush_time = time.monotonic() + FLUSH_INTERVAL_SECONDS
        try:
            while self._backlog:
                self._socket.settimeout(TIMEOUT_SECONDS if len(self._backlog) > max_backlog_bytes else 0)
                sent_bytes = self._socket.send(self._backlog)
                del self._backlog[:sent_bytes]
        except BlockingIOError:
            pass
        except OSError:
            raise self._kill_and_read_error() from None

    def _kill_and_read_error(self) -> BlockstepError:
        self.kill()
        cause = b""
        with suppress(OSError), self._socket:
            cause = self._socket.recv(MAX_ERROR_BYTES)
        return BlockstepError(f"Recording failed: {cause.decode(errors='replace') or 'its process stopped.'}")


def replay_and_save(
    env: TaskEnv, log: ActionLog, success: bool | None, fault: str | None, directory: Path
) -> None:
    """Replay `log` in `env` and save its archive. Raise BlockstepError if a reward differs from the log's."""
    env.reset(seed=log.seed)
    task = env.task.as_minecraft_task()
    episode = EpisodeRecorder(task, log.seed, log.iteration, env.get_client_step(), log.start_time)
    for action, logged_reward, q_values, timestamp in log.steps:
        _, reward, *_ = env.step(action)
        if reward != logged_reward:
            raise BlockstepError(
                f"step {episode.step_count + 1} of seed {log.seed} had reward {logged_reward} in training, "
                f"but {reward} when replayed."
            )
        episode.record_step(action, env.get_client_step(), q_values, timestamp)
    episode.save(directory, success, fault)


def _write_archives(directory: Path) -> None:
    """Read the task and then action logs from stdin, until EOF."""
    with open(sys.stdin.fileno(), "rb", buffering=0) as stream:  # noqa: PTH123
        messages = msgpack.Unpacker(stream, max_buffer_size=0, unicode_errors=UNICODE_ERRORS)
        env = build_task(TaskSpec.from_json(next(messages))).single_env()
        for log, success, fault in messages:
            replay_and_save(env, ActionLog(*log), success, fault, directory)


if __name__ == "__main__":
    try:
        # stdout is the socket, which is read only for an error. A user's task that prints would fill it.
        with redirect_stdout(None):
            _write_archives(Path(sys.argv[1]))
    except (BlockstepError, OSError) as error:
        print(error, end="", flush=True)
        sys.exit(1)
