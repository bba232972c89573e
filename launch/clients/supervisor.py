"""The lifecycle of one client: build, start, health checks and restarts."""

import fcntl
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from blockstep.errors import BlockstepError
from blockstep.launch.clients.commands import CommandBuilder
from blockstep.launch.clients.diagnostics.log_monitor import LogMonitor
from blockstep.launch.clients.network.namespace import PrivateNetwork
from blockstep.launch.clients.network.ports import bind_port, probe_client
from blockstep.launch.clients.network.relay import Relay
from blockstep.launch.clients.options import LaunchOptions
from blockstep.launch.clients.process import LoggedProcess, ProcessCommand
from blockstep.utils.backoff import Backoff
from blockstep.utils.system import COMPILING_MESSAGE

MAX_FAILED_STARTS = 3  # consecutive
STALL_TIMEOUT_FACTOR = 5  # times `hang_timeout`, during a mission, where world generation takes minutes
BUILD_TIMEOUT_SECONDS = 3600
POLL_INTERVAL_SECONDS = 0.1  # of the process and its log
MAX_PROBE_INTERVAL_SECONDS = 5
STABLE_UPTIME_SECONDS = 10  # after a longer uptime, a client is restarted without delay
INITIAL_RESTART_DELAY_SECONDS = 0.25
MAX_RESTART_DELAY_SECONDS = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class LaunchContext:
    """The state that all clients of one launch share. `network` is None if they are not confined."""

    builder: CommandBuilder
    options: LaunchOptions
    network: PrivateNetwork | None
    report: Callable[[str], None]
    stop_event: threading.Event = field(default_factory=threading.Event)


class _LaunchStoppedError(Exception):
    """`LaunchContext.stop_event` was set."""


class _ClientFailedError(Exception):
    """The client exited or hung. The message is a verb phrase, such as "exited with status 1"."""


class ClientSupervisor:
    """Builds and starts the client on `port`, and restarts it when it exits or hangs.

    Starting and probing a client both block, so each supervisor runs on its own thread.
    """

    def __init__(self, context: LaunchContext, port: int, client_directory: Path) -> None:
        self._context = context
        self._builder = context.builder
        self._port = port
        self._client_directory = client_directory
        self._log_directory = client_directory / "logs"
        self._name = f"{context.builder.name} on port {port}"
        self._probe_interval = min(MAX_PROBE_INTERVAL_SECONDS, context.options.hang_timeout / 2)

    def run(self, on_first_ready: Callable[[], None]) -> None:
        """Supervise the client until the launch stops. Raise BlockstepError if it cannot be started."""
        with suppress(_LaunchStoppedError):
            with self._acquire_start_lock():
                self._raise_if_stopped()
                if build_command := self._builder.prepare_directory(self._client_directory):
                    self._run_build(build_command)
            self._run_with_restarts(on_first_ready)

    @contextmanager
    def _acquire_start_lock(self) -> Iterator[None]:
        """Hold a file lock if the client needs one. On a cluster node, each client is a separate launch."""
        with (self._client_directory.parent / "start.lock").open("w") as lock_file:
            while self._builder.needs_start_lock:
                with suppress(BlockingIOError):
                    fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                self._raise_if_stopped(POLL_INTERVAL_SECONDS)
            yield

    def _run_build(self, command: ProcessCommand) -> None:
        with LoggedProcess(command, self._log_directory) as process:
            self._context.report(f"Building {self._name}, which takes minutes. Log: {process.log_path}")
            monitor = LogMonitor(process)
            deadline = time.monotonic() + BUILD_TIMEOUT_SECONDS
            while not monitor.poll() and time.monotonic() < deadline:
                self._raise_if_stopped(POLL_INTERVAL_SECONDS)
            if process.wait() != 0:
                raise BlockstepError(f"{self._name} could not be built. {monitor.format_diagnosis()}")

    def _run_with_restarts(self, on_first_ready: Callable[[], None]) -> NoReturn:
        backoff = Backoff(INITIAL_RESTART_DELAY_SECONDS, MAX_RESTART_DELAY_SECONDS)
        failed_start_count = 0
        was_ever_ready = False
        while True:
            ready_time = None
            with ExitStack() as stack:
                try:
                    with self._acquire_start_lock():
                        monitor = self._start_process(stack)
                        self._wait_until_ready(monitor)
                    relay = self._open_relay(stack)
                    if was_ever_ready:
                        self._context.report(f"{self._name} is ready again.")
                    else:
                        on_first_ready()
                    was_ever_ready = True
                    ready_time = time.monotonic()
                    self._monitor_health(monitor, relay)
                except _ClientFailedError as error:
                    failure = f"{error}. {monitor.format_diagnosis()}"

            failed_start_count = failed_start_count + 1 if ready_time is None else 0
            cause = monitor.get_likely_cause()
            is_permanent = cause is not None and cause.severity == "permanent"
            if failed_start_count == MAX_FAILED_STARTS or (is_permanent and not was_ever_ready):
                raise BlockstepError(f"{self._name} cannot start: it {failure}")
            self._context.report(f"{self._name} {failure}\nRestarting it.")
            if ready_time is None:
                continue
            if time.monotonic() - ready_time > STABLE_UPTIME_SECONDS:
                backoff.reset()
            else:
                self._raise_if_stopped(backoff.get_next_delay())

    def _start_process(self, stack: ExitStack) -> LogMonitor:
        self._raise_if_stopped()
        network = self._context.network
        if network and not network.is_alive():
            raise BlockstepError(
                f"{self._name} cannot start: the process of its private network was killed. Launch it again."
            )
        command = self._builder.create_start_command(self._client_directory, self._port)
        process = LoggedProcess(command, self._log_directory, network.namespace_fds if network else ())
        return LogMonitor(stack.enter_context(process), self._builder.ready_line)

    def _wait_until_ready(self, monitor: LogMonitor) -> None:
        """Wait for the ready line and a successful probe. The games log that line even if `bind` failed."""
        timeout = self._context.options.start_timeout
        deadline = time.monotonic() + timeout
        while not (monitor.has_ready_line and self._probe_client()):
            was_compiling = monitor.has_compiling_message
            self._poll_process(monitor)
            if monitor.has_compiling_message and not was_compiling:
                self._context.report(COMPILING_MESSAGE)
            if time.monotonic() > deadline:
                raise _ClientFailedError(f"was not ready within {timeout:g} s (--start-timeout)")

    def _open_relay(self, stack: ExitStack) -> Relay | None:
        network = self._context.network
        if not network:
            return None
        relay = Relay(bind_port(self._port), network.create_socket, uses_malmoenv=self._builder.uses_malmoenv)
        return stack.enter_context(closing(relay))

    def _monitor_health(self, monitor: LogMonitor, relay: Relay | None) -> NoReturn:
        """Raise _ClientFailedError once the client exits or hangs.

        The game answers probes on a separate thread, so its state changes and its traffic are checked too.
        """
        hang_timeout = self._context.options.hang_timeout
        stall_timeout = STALL_TIMEOUT_FACTOR * hang_timeout
        last_probe_time = last_reply_time = time.monotonic()
        while True:
            self._poll_process(monitor)
            if monitor.get_stall_seconds() > stall_timeout:
                raise _ClientFailedError(f"hung in state {monitor.state} for {stall_timeout:g} s")
            if relay and relay.get_stall_seconds() > stall_timeout:
                raise _ClientFailedError(f"hung in a mission for {stall_timeout:g} s")
            if time.monotonic() - last_probe_time >= self._probe_interval:
                last_probe_time = time.monotonic()
                if self._probe_client():
                    last_reply_time = time.monotonic()
                elif time.monotonic() - last_reply_time > hang_timeout:
                    raise _ClientFailedError(f"did not respond for {hang_timeout:g} s (--hang-timeout)")

    def _poll_process(self, monitor: LogMonitor) -> None:
        self._raise_if_stopped(POLL_INTERVAL_SECONDS)
        if failure := monitor.poll():
            raise _ClientFailedError(failure)

    def _probe_client(self) -> bool:
        network = self._context.network
        return probe_client(
            network.create_socket if network else socket.socket,
            self._port,
            uses_malmoenv=self._builder.uses_malmoenv,
            timeout=self._probe_interval,
        )

    def _raise_if_stopped(self, wait_seconds: float = 0) -> None:
        """Raise _LaunchStoppedError if the launch has stopped, or stops within `wait_seconds`."""
        if self._context.stop_event.wait(wait_seconds):
            raise _LaunchStoppedError
