"""The timeouts for recovering from a lost client, bridge, worker or agent server."""

from dataclasses import dataclass
from typing import Self

MIN_RECOVERY_SECONDS = 30
MAX_RECOVERY_SECONDS = 600
STARTUP_TIMEOUT_SECONDS = 120  # for a child process, which may have to import torch or compile kernels


@dataclass(frozen=True, slots=True, kw_only=True)
class Timeouts:
    """Recovery timeouts. `math.inf` disables one.

    Parameters
    ----------
    reconnect_seconds:
        How long a bridge waits for its last client, or for the agent server, to reconnect. None selects an
        adaptive timeout: see `get_reconnect_timeout`.
    heartbeat_seconds:
        Training restarts a bridge or an A3C worker that sends no heartbeat for this long.
    progress_seconds:
        Training fails if no env takes a step for this long.
    """

    reconnect_seconds: float | None = None
    heartbeat_seconds: float = MAX_RECOVERY_SECONDS / 2
    progress_seconds: float = MAX_RECOVERY_SECONDS

    @classmethod
    def from_recovery_timeout(cls, seconds: float | None) -> Self:
        """Resolve the value of `--recovery-timeout`. None selects the defaults."""
        if seconds is None:
            return cls()
        return cls(reconnect_seconds=seconds, heartbeat_seconds=seconds / 2, progress_seconds=seconds)

    def get_reconnect_timeout(self, elapsed_seconds: float) -> float:
        """Return the seconds to wait for a peer that disconnected `elapsed_seconds` after the start.

        The adaptive timeout is `elapsed_seconds`, clamped: a longer run has more results to lose.
        """
        if self.reconnect_seconds is not None:
            return self.reconnect_seconds
        return round(min(max(elapsed_seconds, MIN_RECOVERY_SECONDS), MAX_RECOVERY_SECONDS))

    def to_json(self) -> dict[str, float | None]:
        return {
            "reconnect_seconds": self.reconnect_seconds,
            "heartbeat_seconds": self.heartbeat_seconds,
            "progress_seconds": self.progress_seconds,
        }

    @classmethod
    def from_json(cls, data: dict[str, float]) -> Self:
        return cls(
            reconnect_seconds=data["reconnect_seconds"],
            heartbeat_seconds=data["heartbeat_seconds"],
            progress_seconds=data["progress_seconds"],
        )


DEFAULT_TIMEOUTS = Timeouts()
