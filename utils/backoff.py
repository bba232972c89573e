"""Exponential backoff for retries and restarts."""


class Backoff:
    """A sequence of delays that starts at `initial_seconds` and doubles up to `max_seconds`."""

    def __init__(self, initial_seconds: float, max_seconds: float) -> None:
        self._initial_seconds = initial_seconds
        self._max_seconds = max_seconds
        self._next_seconds = initial_seconds

    def get_next_delay(self) -> float:
        """Return the delay in seconds before the next attempt, and double the following one."""
        delay = min(self._next_seconds, self._max_seconds)
        self._next_seconds = 2 * delay
        return delay

    def reset(self) -> None:
        self._next_seconds = self._initial_seconds
