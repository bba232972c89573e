"""First-person frames per second on one core, with random actions and resets, against Miniworld and ViZDoom.

The scene is a forest with a view distance of 32 blocks, regenerated every 500 steps. The baselines are in
the `bench` extra. Miniworld also needs xvfb and software OpenGL.
"""

import importlib.util
import itertools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
from harness import measure_rate, pin_to_one_core, print_result

import blockstep  # noqa: F401

ENV_COUNT = 16
STEP_COUNT = 500
FOREST = Path(__file__).with_name("forest.xml")
VIEW_OPTIONS = {"observe": "pixels", "view_distance": 32}
VIZDOOM_TITLE = "ViZDoom my_way_home"


def measure_single_env(env: gymnasium.Env) -> float:
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=STEP_COUNT).tolist()

    def run_steps() -> int:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return STEP_COUNT

    return measure_rate(run_steps)


def measure_vector_env(name: str, **options: object) -> float:
    envs = gymnasium.make_vec(f"blockstep/{name}-v0", ENV_COUNT, **options)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(STEP_COUNT, ENV_COUNT))
    return measure_rate(lambda: sum(len(envs.step(batch)[0]) for batch in actions))


def measure_miniworld() -> float:
    return measure_single_env(gymnasium.make("miniworld:MiniWorld-FourRooms-v0", obs_width=84, obs_height=84))


def measure_vizdoom(frame: str, depth: str = "") -> float:
    import vizdoom

    game = vizdoom.DoomGame()
    game.load_config(str(Path(vizdoom.scenarios_path, "my_way_home.cfg")))
    game.set_window_visible(False)
    game.set_screen_resolution(getattr(vizdoom.ScreenResolution, f"RES_{frame.upper()}"))
    game.set_depth_buffer_enabled(bool(depth))
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.init()
    buttons = np.eye(game.get_available_buttons_size())
    actions = itertools.cycle(np.random.default_rng(0).choice(buttons, STEP_COUNT).tolist())

    def run_steps() -> int:
        for action in itertools.islice(actions, STEP_COUNT):
            if game.is_episode_finished():
                game.new_episode()
            game.get_state()
            game.make_action(action)
        return STEP_COUNT

    try:
        return measure_rate(run_steps)
    finally:
        game.close()


BASELINES = {"miniworld": (measure_miniworld, ["xvfb-run", "-a"]), "vizdoom": (measure_vizdoom, [])}


def measure_baseline(name: str, *arguments: str) -> float | None:
    """Run a baseline in a subprocess, as Miniworld needs xvfb and ViZDoom writes files in its directory."""
    wrapper = BASELINES[name][1]
    if not importlib.util.find_spec(name) or not all(map(shutil.which, wrapper[:1])):
        print(f"{name}: skipped. It needs {' and '.join(['the bench extra', *wrapper[:1]])}.")
        return None
    with tempfile.TemporaryDirectory() as directory:
        command = [*wrapper, sys.executable, str(Path(__file__).resolve()), name, *arguments]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)
    if result.returncode:
        print(f"{name}: failed: {result.stderr.strip().rpartition(chr(10))[2]}")
        return None
    return float(result.stdout.split()[-1])


def measure_forest(frame: str, depth: bool = False) -> float:
    video = '<VideoProducer want_depth="true"><Width>4</Width><Height>4</Height></VideoProducer>' * depth
    with tempfile.TemporaryDirectory() as directory:
        mission = Path(directory, "forest.xml")
        mission.write_text(FOREST.read_text().replace("<AgentHandlers>", f"<AgentHandlers>{video}"))
        return measure_single_env(
            gymnasium.make("blockstep/Mission-v0", xml=str(mission), frame=frame, **VIEW_OPTIONS)
        )


def main() -> None:
    with pin_to_one_core():
        for frame, baseline, arguments in (
            ("84x84", "Miniworld FourRooms", ["miniworld"]),
            ("160x120", VIZDOOM_TITLE, ["vizdoom", "160x120"]),
        ):
            baseline_rate = measure_baseline(*arguments)
            print_result(
                f"forest, {frame}, one env", measure_forest(frame), "frames/s", baseline, baseline_rate
            )
            vector_rate = measure_vector_env("Mission", xml=str(FOREST), frame=frame, **VIEW_OPTIONS)
            print_result(
                f"forest, {frame}, {ENV_COUNT} envs", vector_rate, "frames/s", baseline, baseline_rate
            )
        baseline_rate = measure_baseline("vizdoom", "160x120", "depth")
        print_result(
            "forest, 160x120 with depth",
            measure_forest("160x120", depth=True),
            "frames/s",
            VIZDOOM_TITLE,
            baseline_rate,
        )
        print_result(
            "forest, 640x360",
            measure_forest("640x360"),
            "frames/s",
            VIZDOOM_TITLE,
            measure_baseline("vizdoom", "640x360"),
        )
        print_result(f"treechop, {ENV_COUNT} envs", measure_vector_env("Treechop"), "decisions/s")


if __name__ == "__main__":
    print(BASELINES[sys.argv[1]][0](*sys.argv[2:])) if sys.argv[1:] else main()
