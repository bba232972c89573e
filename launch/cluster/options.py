"""The cluster options of `train`. This module does not import Ray."""

from dataclasses import dataclass, fields
from importlib.util import find_spec
from pathlib import Path

from blockstep.errors import UsageError
from blockstep.launch.clients.options import ClientKind
from blockstep.tasks.options import format_flag

# For a bridge and its client. The Java heap alone may grow to 2 GiB in Malmo, and to 4 GiB in MineRL.
DEFAULT_MEMORY_GIB: dict[ClientKind | None, float] = {None: 0.5, "embedded": 1, "malmo": 4, "minerl": 6}
MAX_MEMORY_GIB = 2**20


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterOptions:
    """The cluster on which the bridges run, and the client that each one launches.

    Parameters
    ----------
    ray:
        Run the bridges on the Ray cluster at this HOST:PORT. Pass auto for this machine's cluster.
    launch:
        Start a client of this kind on each bridge's node.
    dir:
        The game's directory, which must be the same on every node.
    java:
        The directory of a JDK 8, which must be the same on every node.
    bridge_memory:
        GiB to reserve for each bridge with its client. Default: 0.5 alone; embedded 1, malmo 4, minerl 6.
    """

    ray: str | None = None
    launch: ClientKind | None = None
    dir: Path | None = None
    java: Path | None = None
    bridge_memory: float | None = None

    def __post_init__(self) -> None:
        set_names = [field.name for field in fields(self) if getattr(self, field.name) is not None]
        if set_names and not self.ray:
            flag = format_flag(set_names[0])
            raise UsageError(f"{flag} is for a Ray cluster. Add --ray ADDRESS, or remove it.")
        if (self.dir or self.java) and self.launch in (None, "embedded"):
            raise UsageError("--dir and --java are for a real client. Add --launch malmo or minerl.")
        if self.bridge_memory is not None and not 0 < self.bridge_memory < MAX_MEMORY_GIB:
            raise UsageError(
                f"--bridge-memory must be greater than 0 and less than {MAX_MEMORY_GIB:,} GiB, "
                f"got {self.bridge_memory:g}."
            )

    @property
    def memory_gib(self) -> float:
        return self.bridge_memory or DEFAULT_MEMORY_GIB[self.launch]


def require_ray() -> None:
    """Raise UsageError if Ray is not installed. Call it before importing the other cluster modules."""
    if not find_spec("ray"):
        raise UsageError("--ray needs Ray, here and on every node. Install blockstep[ray].")
