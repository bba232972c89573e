"""A subprocess that runs under the reaper and writes its output to a log file."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from blockstep.launch.clients import reaper
from blockstep.processes.handle import SubprocessHandle

MAX_LOG_FILES = 50  # per client


@dataclass(frozen=True, slots=True)
class ProcessCommand:
    """A command line, with its working directory and environment. None inherits the environment."""

    arguments: Sequence[str]
    working_directory: Path
    environment: Mapping[str, str] | None = None


class LoggedProcess(SubprocessHandle):
    """A command that logs to a new file in `log_directory`, inside the namespaces `namespace_fds`.

    All of the command's descendants are terminated when the handle is closed, when the command exits, or
    when this process dies.
    """

    def __init__(
        self, command: ProcessCommand, log_directory: Path, namespace_fds: Sequence[int] = ()
    ) -> None:
        self.log_path = _prepare_log_path(log_directory)
        reaper_arguments = [str(command.working_directory), " ".join(map(str, namespace_fds))]
        with self.log_path.open("xb") as log_file:
            super().__init__(
                [sys.executable, "-P", reaper.__file__, *reaper_arguments, *command.arguments],
                env=command.environment,
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                pass_fds=namespace_fds,
                start_new_session=True,  # only the launcher receives Ctrl-C
            )
        self._log_reader = self.log_path.open("rb")
        self._partial_line = b""

    def read_new_lines(self) -> str:
        """Return the complete lines that were logged since the last call."""
        lines, _, self._partial_line = (self._partial_line + self._log_reader.read()).rpartition(b"\n")
        return lines.decode(errors="replace")

    def terminate(self) -> None:
        """Close the reaper's stdin, which makes it terminate the command and its descendants."""
        assert self._process.stdin
        self._process.stdin.close()

    def kill(self) -> None:
        self.terminate()
        self._log_reader.close()
        status = self._process.poll()
        if status is None or status < 0:  # the reaper did not finish its cleanup
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def _prepare_log_path(log_directory: Path) -> Path:
    """Return a new timestamped path, after deleting the oldest logs to stay within MAX_LOG_FILES."""
    log_directory.mkdir(exist_ok=True)
    for old_path in sorted(log_directory.glob("????????T*Z.log"))[: 1 - MAX_LOG_FILES]:
        old_path.unlink()
    return log_directory / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.log"
