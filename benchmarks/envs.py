"""Steps per second of each Gymnasium env through each interface, with random actions and resets."""

import itertools
import sys
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
from commands import FOREST, ORCHARD, run_embedded_clients
from harness import measure_rate, print_header, print_row

from blockstep.bridge.loop import create_session_spec, iter_steps
from blockstep.bridge.transport.addresses import open_private_address
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.processes.child import ChildProcess
from blockstep.training.serving import RANDOM, run_agent_server

STATE_ENV_COUNT = 1024
PIXEL_ENV_COUNT = 16
SCALE_FACTOR = 16  # the large batch has this many times more envs
PIXEL_OPTIONS = {"xml": FOREST, "observe": "pixels"}
ROOMS = ("Simple", "Complex", "DojoDiamond", "DojoZombie", "DojoExplore")
CASES = {
    "`Dungeon-v0`": ("Dungeon", {}, STATE_ENV_COUNT),
    "`Dungeon-v0`, 250x250": ("Dungeon", {"size": 250}, STATE_ENV_COUNT),
    **{f"`{room}-v0`": (room, {}, STATE_ENV_COUNT) for room in ROOMS},
    "`Complex-v0`, 100x100": ("Complex", {"size": 100}, STATE_ENV_COUNT),
    "`Snake-v0`": ("Snake", {}, STATE_ENV_COUNT),
    "`Mission-v0`, an orchard from state": ("Mission", {"xml": ORCHARD}, STATE_ENV_COUNT),
    "`Mission-v0`, a forest at 84x84": ("Mission", PIXEL_OPTIONS | {"frame": 84}, PIXEL_ENV_COUNT),
    "`Mission-v0`, a forest at 640x360": ("Mission", PIXEL_OPTIONS | {"frame": "640x360"}, PIXEL_ENV_COUNT),
    "`Treechop-v0`, five ticks per step": ("Treechop", {}, PIXEL_ENV_COUNT),
}
measure_step_rate = partial(measure_rate, seconds=0.3)


def measure_single_env(env: gymnasium.Env, steps_per_call: int = 1) -> float:
    with closing(env):
        env.reset(seed=0)
        actions = itertools.cycle(np.random.default_rng(0).integers(env.action_space.n, size=10_007).tolist())

        def run_steps() -> int:
            for action in itertools.islice(actions, steps_per_call):
                if any(env.step(action)[2:4]):
                    env.reset()
            return steps_per_call

        return measure_step_rate(run_steps)


def measure_vector_env(envs: gymnasium.vector.VectorEnv) -> float:
    with closing(envs):
        envs.reset(seed=0)
        rng = np.random.default_rng(0)
        actions = itertools.cycle(rng.integers(envs.single_action_space.n, size=(97, envs.num_envs)))
        return measure_step_rate(lambda: len(envs.step(next(actions))[1]))


def measure_bridged_env(envs: gymnasium.vector.VectorEnv, address: str) -> float:
    with closing(envs), closing(RemoteAgent(address, 60)) as agent:
        steps = iter_steps(envs, agent.join(create_session_spec(envs.task, envs.num_envs))[0], 0)
        return measure_step_rate(lambda: len(next(steps).rewards))


def main(name_filter: str = "") -> None:
    print_header(
        "Env",
        "One",
        "Vector",
        f"{SCALE_FACTOR} times as many",
        "Vector, bridged",
        "`malmo://`",
        "`minerl://`",
    )
    with (
        run_embedded_clients() as clients,
        open_private_address() as address,
        ChildProcess(run_agent_server, RANDOM, address),
    ):
        for title, (name, options, num_envs) in CASES.items():
            if name_filter in title:
                make = partial(gymnasium.make, f"blockstep/{name}-v0", **options)
                make_vec = partial(gymnasium.make_vec, f"blockstep/{name}-v0", **options)
                print_row(
                    title,
                    measure_single_env(make(), 100),
                    measure_vector_env(make_vec(num_envs)),
                    measure_vector_env(make_vec(SCALE_FACTOR * num_envs)),
                    measure_bridged_env(make_vec(num_envs), address),
                    *(measure_single_env(make(client=url)) for url in clients),
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
