"""Incremental parsing of a running client's log."""

import re
import time

from blockstep.launch.clients.diagnostics.log_signatures import SIGNATURES, FailureSignature, match_signatures
from blockstep.launch.clients.process import LoggedProcess
from blockstep.utils.system import COMPILING_MESSAGE

STATE_PATTERN = re.compile(r"CLIENT enter state: (\w+)")
STABLE_STATES = ("DORMANT", "RUNNING")  # the mod's other states are transitional
MAX_QUOTED_CHARACTERS = 200


class LogMonitor:
    """Tracks the readiness, state and failures of `process`. The attributes are updated by `poll`."""

    def __init__(self, process: LoggedProcess, ready_line: str = "") -> None:
        self.has_ready_line = not ready_line
        self.has_compiling_message = False
        self.state = STABLE_STATES[0]
        self.last_line = ""
        self._state_start_time = time.monotonic()
        self._process = process
        self._ready_line = ready_line
        self._matched_signatures: set[FailureSignature] = set()

    def poll(self) -> str | None:
        """Parse new log lines. Return a verb phrase that describes the client's failure, or None."""
        exit_status = self._process.wait()  # before reading, so that the final lines are not missed
        text = self._process.read_new_lines()
        self.has_ready_line |= self._ready_line in text
        self.has_compiling_message |= COMPILING_MESSAGE in text
        self._matched_signatures.update(match_signatures(text.splitlines()))
        self.last_line = text.rstrip().rpartition("\n")[2].strip() or self.last_line
        if states := STATE_PATTERN.findall(text):
            self.state = states[-1]
            self._state_start_time = time.monotonic()
        if exit_status is not None:
            return f"exited with status {exit_status}"
        if any(signature.severity == "fatal" for signature in self._matched_signatures):
            return "logged a fatal error"
        return None

    def get_stall_seconds(self) -> float:
        """Return the time spent in the current state if it is transitional, and otherwise 0."""
        return 0 if self.state in STABLE_STATES else time.monotonic() - self._state_start_time

    def get_likely_cause(self) -> FailureSignature | None:
        """Return the first matched signature in SIGNATURES, preferring those that are not recoverable."""
        matches = [signature for signature in SIGNATURES if signature in self._matched_signatures]
        return min(matches, key=lambda signature: signature.severity == "recoverable", default=None)

    def format_diagnosis(self) -> str:
        """Return the likely cause, or else the last log line, followed by the log's path."""
        quote = f"Last log line: {self.last_line[:MAX_QUOTED_CHARACTERS]!r}." if self.last_line else ""
        return f"{self.get_likely_cause() or quote} Log: {self._process.log_path}".lstrip()
