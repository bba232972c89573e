"""Calls a blockstep function in another Python installation."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from blockstep.errors import BlockstepError, UsageError
from blockstep.processes.child import STDERR_FD
from blockstep.processes.handle import SubprocessHandle, parse_exit_status

MAIN_SCRIPT = Path(__file__).with_name("interpreter_main.py")


class ExternalInterpreter(SubprocessHandle):
    """Calls `function(*arguments)` under the interpreter `python`, in a process that never outlives this one.

    `function` must be defined at module level. Its arguments and its result must be JSON-serializable.
    """

    def __init__(self, python: Path, function: Callable[..., object], *arguments: object) -> None:
        self._python = python
        self._reply_file = tempfile.TemporaryFile()  # noqa: SIM115  # unlike a pipe, it never blocks the writer
        reply_fd = self._reply_file.fileno()
        try:
            super().__init__(
                [python.expanduser(), MAIN_SCRIPT, str(reply_fd)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=STDERR_FD,  # a game's output must not mix with the command's results
                pass_fds=[reply_fd],
            )
        except OSError as error:
            self._reply_file.close()
            raise UsageError(
                f"Cannot run {python}: {error.strerror}. Pass the path of a Python interpreter to --python."
            ) from None
        assert self._process.stdin
        self._stdin = self._process.stdin  # stays open for the child's parent monitor
        request = {"module": function.__module__, "function": function.__name__, "arguments": arguments}
        with suppress(BrokenPipeError):  # the exit status reports the cause
            self._stdin.write(json.dumps(request).encode() + b"\n")

    def get_result(self, timeout: float = 0) -> Any:
        """Wait up to `timeout` seconds for the exit, and return the function's result or raise its error."""
        if self.wait(timeout) is None:
            raise BlockstepError(f"{self._python} timed out after {timeout} s. See its output above.")
        if "result" in self._reply:
            return self._reply["result"]
        raise self.get_failure() or BlockstepError(
            f"{self._python} was stopped, or is not a Python interpreter."
        )

    def get_failure(self) -> BlockstepError | None:
        return parse_exit_status(self._process.returncode, self._reply.get("error", ""))

    def kill(self) -> None:
        super().kill()
        self._stdin.close()
        self._reply_file.close()

    @cached_property
    def _reply(self) -> dict[str, Any]:
        try:
            self._reply_file.seek(0)
            return dict(json.load(self._reply_file))
        except ValueError:  # the process exited before it wrote a reply
            return {}
