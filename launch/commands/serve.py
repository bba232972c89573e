"""The `serve` command."""

from contextlib import suppress
from pathlib import Path

from blockstep.bridge.transport.addresses import DEFAULT_ADDRESS, load_key_for_address
from blockstep.launch.parameters import GreedyFlag, KeyDirectory, SampleFlag, Seed, resolve_sampling
from blockstep.training.serving import run_agent_server


def main(
    agent: Path,
    /,
    *,
    bind: str = DEFAULT_ADDRESS,
    keys: KeyDirectory = None,
    sample: SampleFlag = False,
    greedy: GreedyFlag = False,
    seed: Seed = 0,
) -> None:
    """Serve a trained agent's actions to any number of bridges, until Ctrl-C.

    Parameters
    ----------
    agent:
        A run directory written by `train --out`, or a Python file that defines an agent.
    bind:
        tcp://HOST:PORT, with * for any free port, or ipc://PATH. A non-loopback host requires keys.
    seed:
        The seed for sampling actions. With the same --seed, `run` reproduces the episodes of `eval`.
    """
    key = load_key_for_address(bind, keys, "server")
    with suppress(KeyboardInterrupt):
        run_agent_server(str(agent), bind, seed, resolve_sampling(sample, greedy), key, announce=True)
