"""Files written by commit a44fab7 open, evaluate, resume and verify. See a44fab7/README.md."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from blockstep.agents.checkpoint import CHECKPOINT_FILE_NAME, load_checkpoint
from blockstep.launch.cli import app
from blockstep.recordings.reader import Recording

FIXTURES = Path(__file__).with_name("a44fab7")
RUN_DIRECTORY = FIXTURES / "dqn_maze"
EVALUATIONS = json.loads((FIXTURES / "evaluations.json").read_text())
DISTANT_GOAL, ITEMS, MAZE = (
    FIXTURES / "missions" / f"{name}.xml" for name in ("distant_goal", "items", "maze")
)
TASK_ARGUMENTS = {
    "a3c_dungeon": ("dungeon", "--size=6x6"),
    "a3c_items_pixels": (ITEMS, "--observe=pixels", "--frame=16x16"),
    "a3c_maze": (MAZE,),
    "conv_snake": ("snake", "--size=5x5"),
    "dojo_items": (ITEMS,),
    "dojo_simple": ("simple",),
    "dqn_distant_goal": (DISTANT_GOAL,),
    "dqn_dungeon": ("dungeon", "--size=8x6"),
    "dqn_items": (ITEMS,),
    "dqn_maze": (MAZE,),
    "replay_snake": ("snake", "--size=6x6"),
    "tabular_sparse_goal": (FIXTURES / "missions" / "sparse_goal.xml",),
    "tabular_dungeon": ("dungeon", "--size=12x8", "--bonuses=0", "--layout-seed=1"),
    "tabular_items": (ITEMS,),
}
# The step count, total reward and success flag of each recording.
RECORDINGS = {
    "distant_goal-map0-rep0.tgz": (21, 139, True),
    "items-map0-rep0.tgz": (12, 132, True),
    "maze-map0-rep0.tgz": (2, -22, False),
    "maze-map0-rep1.tgz": (1, -21, False),
    "maze-map0-rep2.tgz": (1, 99, True),
    "maze-map0-rep3.tgz": (7, -27, False),
    "pixels/items-map0-rep0.tgz": (13, 131, True),
    "snake-map0-rep0.tgz": (6, -1.05, False),
}
RESUME_STEPS = 1000


@pytest.fixture
def run_command(capsys):
    """Run a command in this process, and return its JSON output."""

    def run(*arguments):
        capsys.readouterr()
        assert app([*map(str, arguments), "--json"], exit_on_error=False) == 0
        return json.loads(capsys.readouterr().out)

    return run


def get_checkpoint_path(name):
    if name == RUN_DIRECTORY.name:
        return RUN_DIRECTORY / CHECKPOINT_FILE_NAME
    return FIXTURES / "checkpoints" / f"{name}.safetensors"


def assert_same_metrics(actual, expected):
    for key, value in expected.items():
        assert actual[key] == pytest.approx(value), key


@pytest.mark.parametrize("name", TASK_ARGUMENTS)
def test_checkpoint_evaluates_to_the_stored_metrics(run_command, name):
    arguments = "eval", get_checkpoint_path(name), "--greedy", "--episodes=20"
    assert_same_metrics(run_command(*arguments), EVALUATIONS[name])
    assert_same_metrics(run_command(*arguments, "--task", *TASK_ARGUMENTS[name]), EVALUATIONS[name])


@pytest.mark.parametrize("name", TASK_ARGUMENTS)
def test_checkpoint_resumes_and_keeps_its_policy(run_command, tmp_path, name):
    before = load_checkpoint(shutil.copy(get_checkpoint_path(name), tmp_path / CHECKPOINT_FILE_NAME))
    options = "--resume", "--bridges=0", f"--steps={RESUME_STEPS}", f"--out={tmp_path}"
    run_command("train", *TASK_ARGUMENTS[name], *options)

    after = load_checkpoint(tmp_path)
    assert after.counters.steps >= before.counters.steps + RESUME_STEPS
    assert after.config == before.config
    # The learning rate has annealed to almost 0, so the score cannot fall far.
    score = run_command("eval", tmp_path, "--greedy", "--episodes=20")["reward"]
    expected = EVALUATIONS[name]["reward"]
    assert score >= expected - 0.25 * abs(expected)


def test_run_directory_plots_the_stored_totals(run_command, tmp_path):
    (run,) = run_command("plot", RUN_DIRECTORY, "-o", tmp_path / "curves.png")["runs"]
    assert_same_metrics(
        run, {"episodes": 101_300, "successes": 91_690, "reward": 84.386014, "steps": 4.92218}
    )


def test_resuming_extends_the_curves_of_a_run_directory(run_command, tmp_path):
    directory = shutil.copytree(RUN_DIRECTORY, tmp_path / "run")
    run_command("train", MAZE, "--resume", "--bridges=0", f"--steps={RESUME_STEPS}", f"--out={directory}")

    before, after = ((path / "progress.csv").read_text() for path in (RUN_DIRECTORY, directory))
    assert after.startswith(before) and len(after) > len(before)
    events = EventAccumulator(str(directory)).Reload().Scalars("episode/reward")
    assert [event.step for event in events] == [
        int(row["steps"]) for row in csv.DictReader(after.splitlines())
    ]


@pytest.mark.parametrize("name", RECORDINGS)
def test_recording_opens_and_verifies(run_command, name):
    path = FIXTURES / "recordings" / name
    recording, (step_count, reward, success) = Recording(path), RECORDINGS[name]
    assert not recording.problems
    assert (recording.steps, recording.reward) == (step_count, pytest.approx(reward))
    assert recording.provenance.success is success
    assert run_command("replay", path, "--verify")["matches"] is True
