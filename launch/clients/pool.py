"""Launching a group of clients, with one supervisor thread per client."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from blockstep.launch.clients.commands import CommandBuilder, create_command_builder
from blockstep.launch.clients.network.namespace import create_private_network
from blockstep.launch.clients.network.ports import LOOPBACK, PortInUseError, bind_port
from blockstep.launch.clients.options import ClientKind, LaunchOptions
from blockstep.launch.clients.supervisor import ClientSupervisor, LaunchContext
from blockstep.utils.locks import lock_directory

# A supervisor puts None when its client is first ready, and an exception when it stops restarting it.
StatusQueue = queue.SimpleQueue[Exception | None]


@dataclass(frozen=True, slots=True)
class LaunchedClients:
    """The running clients of one launch. `urls` and `directories` have one entry per client."""

    builder: CommandBuilder
    urls: list[str]
    directories: list[Path]
    _statuses: StatusQueue
    _report: Callable[[str], None]

    def wait(self) -> NoReturn:
        """Block until interrupted. Report each client that fails permanently, and raise for the last one."""
        for _ in self.urls[1:]:
            self._report(f"{self._statuses.get()}\nThe other clients keep running.")
        raise self._statuses.get() or AssertionError("A client reported its initial ready status twice.")


@contextmanager
def launch_clients(
    kind: ClientKind, options: LaunchOptions, report: Callable[[str], None]
) -> Iterator[LaunchedClients]:
    """Start clients, yield once all are ready, and stop them on exit. `report` receives progress messages."""
    builder = create_command_builder(kind, options)
    scheme = "minerl" if builder.uses_malmoenv else "malmo"
    ports = options.get_ports(scheme)
    for port in ports:
        bind_port(port).close()  # fail before anything starts if a port is in use
    with ExitStack() as stack:
        network = stack.enter_context(closing(create_private_network())) if builder.is_confined else None
        directories = [options.get_output_directory() / f"{kind}-{port}" for port in ports]
        for directory in directories:
            stack.enter_context(_lock_client_directory(directory))
        context = LaunchContext(builder=builder, options=options, network=network, report=report)
        report(f"{builder.name} is starting. The first start is the slowest. Logs: {directories[0] / 'logs'}")

        statuses = StatusQueue()
        # On exit, the stop event is set first, and the threads are joined after that.
        join_stack = stack.enter_context(ExitStack())
        stack.callback(context.stop_event.set)
        for port, directory in zip(ports, directories, strict=True):
            supervisor = ClientSupervisor(context, port, directory)
            thread = threading.Thread(target=_run_supervisor, args=(supervisor, statuses), daemon=True)
            thread.start()
            join_stack.callback(thread.join)
        for _ in ports:
            if error := statuses.get():
                raise error
        urls = [f"{scheme}://{LOOPBACK}:{port}" for port in ports]
        yield LaunchedClients(builder, urls, directories, statuses, report)


def _run_supervisor(supervisor: ClientSupervisor, statuses: StatusQueue) -> None:
    try:
        supervisor.run(on_first_ready=lambda: statuses.put(None))
    except Exception as error:
        statuses.put(error)


def _lock_client_directory(directory: Path) -> AbstractContextManager[None]:
    """Lock `directory` against a second launch. Its port does not do that: it is unbound during start-up."""
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    message = f"Another launch is using {directory}. Stop it, or choose another port with --port."
    return lock_directory(directory, PortInUseError(message))
