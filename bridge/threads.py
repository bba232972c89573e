"""Runs rollout workers in threads, with a lock that serializes their calls to the agent."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from blockstep.bridge.turns import AgentDisconnectedError, AgentSession, Decision, StepBatch

POLL_INTERVAL_SECONDS = 0.05
JOIN_TIMEOUT_SECONDS = 5  # how long the threads may take to finish their steps after a stop

_thread_state = threading.local()  # in a worker thread, `stop_event` is that of its WorkerThreads


class StopRequested(Exception):  # noqa: N818  # it is control flow, not an error
    """Raised to end rollout collection early and cleanly."""


def raise_if_stop_requested() -> None:
    """Raise StopRequested if this is a worker thread that must stop. Call it during long waits.

    Signals interrupt only the main thread, so a worker thread has to poll.
    """
    stop_event = getattr(_thread_state, "stop_event", None)
    if stop_event and stop_event.is_set():
        raise StopRequested


class WorkerThreads:
    """A group of threads that share one agent, and all stop when one of them fails."""

    def __init__(self) -> None:
        self._agent_lock = threading.Lock()
        self._stop_event = threading.Event()
        self._errors: list[BaseException] = []

    def run(self, targets: Sequence[Callable[[], None]], on_poll: Callable[[], None]) -> None:
        """Run each target in a thread, until all return, one fails or StopRequested is raised.

        The calling thread calls `on_poll` periodically, with the agent locked. Threads that are still blocked
        JOIN_TIMEOUT_SECONDS after the stop are abandoned.
        """
        threads = [
            threading.Thread(target=self._run_target, args=(target,), daemon=True) for target in targets
        ]
        try:
            with suppress(StopRequested):
                for thread in threads:
                    thread.start()
                while any(thread.is_alive() for thread in threads):
                    self._stop_event.wait(POLL_INTERVAL_SECONDS)
                    with self.lock_agent():
                        on_poll()
        finally:
            self._stop_event.set()
            deadline = time.monotonic() + JOIN_TIMEOUT_SECONDS
            for thread in threads:
                if thread.is_alive():
                    thread.join(max(deadline - time.monotonic(), 0))
        if self._errors:
            raise self._errors[0]

    @contextmanager
    def lock_agent(self) -> Iterator[None]:
        """Get exclusive access to the agent, or raise StopRequested after a stop.

        An exception in the block stops the group before the lock is released, so that no thread calls a
        failed agent. AgentDisconnectedError does not, because a worker recovers from it.
        """
        with self._agent_lock:
            if self._stop_event.is_set():
                raise StopRequested
            try:
                yield
            except AgentDisconnectedError:
                raise
            except BaseException as error:
                self._stop(error)
                raise

    def sleep_unless_stopped(self, seconds: float) -> None:
        if self._stop_event.wait(seconds):
            raise StopRequested

    def _run_target(self, target: Callable[[], None]) -> None:
        _thread_state.stop_event = self._stop_event
        try:
            target()
        except BaseException as error:
            self._stop(error)

    def _stop(self, cause: BaseException) -> None:
        if not isinstance(cause, StopRequested):
            self._errors.append(cause)
        self._stop_event.set()


class LockedSession:
    """An AgentSession for a worker thread. It runs `act` and `reflect` within one acquisition of the lock."""

    def __init__(self, session: AgentSession, threads: WorkerThreads) -> None:
        self._session = session
        self._threads = threads

    def act(self, batch: StepBatch) -> Decision | None:
        with self._threads.lock_agent():
            if decision := self._session.act(batch):
                # The agent may reuse these arrays for another session once the lock is released.
                decision = Decision(decision.actions.copy(), decision.values.copy())
                self._session.reflect()
            return decision

    def reflect(self) -> None:
        """Do nothing: `act` has already called it."""
