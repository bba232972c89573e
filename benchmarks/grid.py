"""The grid kernel on one core, with random actions and resets included, compared with xminigrid."""

import subprocess
import sys
from importlib.util import find_spec

import gymnasium
import numpy as np
from harness import measure_rate, pin_to_one_core, print_result

ENV_COUNT = 1024
BASELINE_TITLE = "xminigrid Empty-8x8"
SCAN_STEP_COUNT = 100  # in each call of xminigrid's compiled loop


def measure_blockstep(name: str, num_envs: int) -> float:
    """Measure through Gymnasium's vector API, one call per step. Autoreset steps are not counted."""
    envs = gymnasium.make_vec(f"blockstep:blockstep/{name}-v0", num_envs)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)

    def run_steps() -> int:
        reset_count = 0
        for actions in rng.integers(envs.single_action_space.n, size=(50, num_envs)):
            _, _, terminated, truncated, _ = envs.step(actions)
            reset_count += np.count_nonzero(terminated) + np.count_nonzero(truncated)
        return 50 * num_envs - reset_count

    return measure_rate(run_steps)


def measure_xminigrid(num_envs: int) -> float:
    """Measure its fastest mode: the loop and the action sampling are compiled, and nothing reaches Python."""
    import jax
    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    env, params = xminigrid.make("MiniGrid-Empty-8x8")
    env = GymAutoResetWrapper(env)

    def step(timestep, key):
        actions = jax.random.randint(key, (num_envs,), 0, env.num_actions(params))
        return jax.vmap(env.step, in_axes=(None, 0, 0))(params, timestep, actions), None

    @jax.jit
    def run_scan(timestep, key):
        keys = jax.random.split(key, SCAN_STEP_COUNT + 1)
        return jax.lax.scan(step, timestep, keys[1:])[0], keys[0]

    key = jax.random.key(0)
    state = jax.vmap(env.reset, in_axes=(None, 0))(params, jax.random.split(key, num_envs)), key

    def run_steps() -> int:
        nonlocal state
        state = jax.block_until_ready(run_scan(*state))
        return SCAN_STEP_COUNT * num_envs

    return measure_rate(run_steps)


def measure_baseline(num_envs: int) -> float | None:
    """Run xminigrid in a subprocess, so that JAX's threads and memory do not affect other measurements."""
    if not find_spec("xminigrid"):
        print("xminigrid is not installed: pip install 'blockstep[bench]'", file=sys.stderr)
        return None
    command = [sys.executable, __file__, str(num_envs)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600).stdout)


def main() -> None:
    baseline_rate = measure_baseline(ENV_COUNT)
    for name in ("Dungeon", "Simple", "Complex"):
        print_result(
            f"{name.lower()}, {ENV_COUNT:,} envs",
            measure_blockstep(name, ENV_COUNT),
            "steps/s",
            BASELINE_TITLE,
            baseline_rate,
        )


if __name__ == "__main__":
    with pin_to_one_core():
        if sys.argv[1:]:
            print(measure_xminigrid(int(sys.argv[1])))
        else:
            main()
