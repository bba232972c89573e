"""A script's clients, clock and seeds. They are environment variables, so child processes inherit them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

from blockstep.bridge.clients import EMBEDDED, parse_client_url
from blockstep.errors import UsageError
from blockstep.malmo_compat.binding.values import ClientInfo
from blockstep.malmo_compat.runtime.clock import RealTimeClock, VirtualClock
from blockstep.malmo_compat.runtime.virtual_time import install_virtual_time

CLIENT_VARIABLE = "BLOCKSTEP_CLIENT"
FAST_VARIABLE = "BLOCKSTEP_FAST"
SEED_VARIABLE = "BLOCKSTEP_SEED"
PYTHON2_VARIABLE = "BLOCKSTEP_PYTHON2"  # read by the script's own process only, and not inherited


@dataclass(frozen=True, slots=True)
class ScriptContext:
    """The state that all the AgentHosts of a process share."""

    clients: Sequence[ClientInfo]  # empty if missions run on the engine
    clock: RealTimeClock
    seeds: Iterator[int]  # one per mission on the engine


@cache
def get_script_context() -> ScriptContext:
    """Return the process's context. In fast mode, the first call installs virtual time."""
    fast = os.environ.get(FAST_VARIABLE) == "1"
    seed = os.environ.get(SEED_VARIABLE) or "0"
    if not seed.isdecimal():
        raise UsageError(f"{SEED_VARIABLE} must be a non-negative integer, got {seed!r}.")
    clients = parse_client_urls(os.environ.get(CLIENT_VARIABLE, "").split(), fast)
    if not fast:
        return ScriptContext(clients, RealTimeClock(), count(int(seed)))
    install_virtual_time(clock := VirtualClock())
    return ScriptContext(clients, clock, count(int(seed)))


def parse_client_urls(urls: Sequence[str], fast: bool) -> list[ClientInfo]:
    """Validate the `--client` values and return their addresses. The list is empty for the engine."""
    if set(urls) <= {EMBEDDED}:
        return []
    if EMBEDDED in urls:
        raise UsageError("A script cannot use both the engine and other clients. Remove --client embedded.")
    if fast:
        raise UsageError("--fast needs the engine, because a client runs in real time. Remove --client.")
    addresses = [parse_client_url(url) for url in urls]
    if any(scheme != "malmo" for scheme, _, _ in addresses):
        raise UsageError("MalmoPython uses Malmo's AgentHost protocol. Pass --client malmo://HOST:PORT.")
    return [ClientInfo(host, port) for _, host, port in addresses]
