"""The options of `blockstep launch`."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from blockstep.bridge.clients import DEFAULT_PORTS
from blockstep.errors import UsageError

ClientKind = Literal["embedded", "malmo", "minerl"]

MAX_CLIENTS = 256


@dataclass(frozen=True, slots=True, kw_only=True)
class LaunchOptions:
    """Options for starting clients. The field names are the CLI option names.

    Parameters
    ----------
    port:
        The first client's port. Further clients use consecutive ports.
        Default: 10000, or 9000 for MineRL and --env.
    count:
        The number of clients.
    dir:
        The directory of the Malmo or MineRL installation. Default for MineRL: the installed minerl package.
    env:
        Serve the MalmoEnv protocol, which MineRL uses, instead of Malmo's AgentHost protocol.
    expose:
        Let anyone who can reach this machine control the clients. They have no authentication.
    java:
        The JDK 8 directory. Default: the first Java 8 in JAVA_HOME, PATH, /usr/lib/jvm or SDKMAN.
    out:
        The output directory, with one subdirectory per client for its logs and its copy of the game.
        Default: ~/.local/state/blockstep/HOSTNAME.
    start_timeout:
        Seconds that a client may take to start, excluding its first build.
    hang_timeout:
        Seconds without a response after which a client is restarted.
    """

    port: int | None = None
    count: int = 1
    dir: Path | None = None
    env: bool = False
    expose: bool = False
    java: Path | None = None
    out: Path | None = None
    start_timeout: float = 600
    hang_timeout: float = 60

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_CLIENTS:
            raise UsageError(f"--count must be from 1 to {MAX_CLIENTS}, got {self.count}.")
        max_first_port = 2**16 - self.count
        if self.port is not None and not 1 <= self.port <= max_first_port:
            raise UsageError(f"--port must be from 1 to {max_first_port}, got {self.port}.")
        for name, seconds in (("start", self.start_timeout), ("hang", self.hang_timeout)):
            if not seconds > 0:
                raise UsageError(f"--{name}-timeout must be greater than 0 seconds, got {seconds:g}.")

    def get_ports(self, scheme: str) -> range:
        """Return one port per client. `scheme` is the URL scheme, which selects the default port."""
        first_port = self.port or DEFAULT_PORTS[scheme]
        return range(first_port, first_port + self.count)

    def get_output_directory(self) -> Path:
        """Return `out` or its default, which includes the hostname because cluster nodes share a home."""
        state_home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
        return (self.out or state_home / "blockstep" / socket.gethostname()).expanduser().resolve()
