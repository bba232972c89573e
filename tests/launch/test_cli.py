"""End-to-end tests of the CLI: chained commands, start-up and interruption."""

import json
import os
import shlex
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support.games import DISCRETE, create_flat_xml, draw_block, draw_mob

from blockstep.agents.policies import RandomPolicy
from blockstep.bridge.loop import collect_episodes
from blockstep.errors import UsageError
from blockstep.recordings.episode_recorder import EpisodeRecorder
from blockstep.recordings.reader import Recording
from blockstep.recordings.video import read_frames
from blockstep.tasks.client import ClientStep
from blockstep.tasks.options import MissionOptions
from blockstep.tasks.registry import build_task, find_task
from blockstep.tasks.spec import TaskSpec
from blockstep.utils.files import atomic_path

# The gold block's reward arrives in the tick before the first step. Command rewards use dimension 1.
REWARDS = """<RewardForSendingCommand dimension="1" reward="-1"/>
    <RewardForTouchingBlockType><Block type="gold_block" reward="10" behaviour="onceOnly"/>
    </RewardForTouchingBlockType><AgentQuitFromReachingCommandQuota total="4"/>"""


@pytest.fixture
def mission(tmp_path):
    (path := tmp_path / "my room.xml").write_text(
        create_flat_xml(DISCRETE + REWARDS, draw_block("gold_block", 0, 3, 0)), "utf-8"
    )
    return path


@pytest.mark.parametrize(
    "options", ["", "--video", "--video --observe pixels --frame 16 --view-distance 8"], ids=repr
)
def test_recorded_and_replayed_rewards_equal_the_agents(cli, mission, tmp_path, options):
    run_result = json.loads(cli("run", mission, "--record", tmp_path, "--json", *options.split()).stdout)
    (archive,) = tmp_path.glob("*.tgz")
    assert run_result["episodes"][0]["reward"] == Recording(archive).reward == 6
    replayed = cli("replay", archive, "--verify", "--json", "--video", tmp_path / "replay.mp4")
    assert json.loads(replayed.stdout)["reward"] == 6


def test_recording_does_not_change_random_episodes(cli, tmp_path):
    arguments = ("run", "dungeon", "--episodes", 5, "--seed", 3)
    assert cli(*arguments).stdout == cli(*arguments, "--record", tmp_path).stdout


@pytest.mark.parametrize("name", ["dungeon", "snake"])
def test_random_episodes_do_not_depend_on_num_envs(name):
    task = find_task(name, {"size": "8"})

    def run_episodes(num_envs, seed, episodes):
        return collect_episodes(task.vector_env(num_envs), RandomPolicy(seed), seed, episodes)

    expected = run_episodes(1, 3, 20)
    assert expected == run_episodes(7, 3, 20) == run_episodes(32, 3, 20)
    assert expected[10:] == run_episodes(4, 13, 10)


def test_random_actions_are_uniform_and_independent():
    policy = RandomPolicy(0)
    masks = np.ones((20_000, 4), np.bool_)
    batches = (
        SimpleNamespace(action_mask=masks, first=np.full(20_000, is_first)) for is_first in (True, False)
    )
    first, second = (policy.act(batch).actions for batch in batches)
    for pairs in (4 * first + second, 4 * first[1:] + second[:-1], 4 * first[1:] + first[:-1]):
        assert np.bincount(pairs) == pytest.approx([1250] * 16, rel=0.12)


INTERRUPT_HOOK = """
import os, signal, sys, time

def send_sigint():
    os.kill(os.getpid(), signal.SIGINT)

def wrap_interrupt():
    try:
        send_sigint()
    except KeyboardInterrupt:
        raise ImportError("as an extension module would")

def swallow_interrupt():
    type("Finaliser", (), {{"__del__": lambda _: send_sigint()}})()
    time.sleep(60)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, details: event == "import" and details[0] == "{module}" and {hook_name}())
"""


@pytest.mark.parametrize(
    ("module", "hook_name"),
    [
        ("gymnasium", "send_sigint"),
        ("cyclopts", "send_sigint"),
        ("lxml", "wrap_interrupt"),
        ("numba", "wrap_interrupt"),
        ("numba", "swallow_interrupt"),
    ],
)
def test_sigint_during_import_prints_no_traceback(tmp_path, module, hook_name):
    (tmp_path / "sitecustomize.py").write_text(INTERRUPT_HOOK.format(module=module, hook_name=hook_name))
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    command = [sys.executable, "-m", "blockstep", "mission", "dungeon"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=50)
    assert (result.stdout, result.stderr) == ("", "")
    assert result.returncode in (-signal.SIGINT, 128 + signal.SIGINT)


def test_gymnasium_is_imported_lazily_with_ids_registered(cli, mission):
    profiling_environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = cli("check", mission, env=profiling_environment).stderr.split()
    assert "cyclopts" in imported and "gymnasium" not in imported
    assert json.loads(cli("run", "gym:blockstep/Dungeon-v0", "--json").stdout)["episodes"]


def test_import_does_not_change_sigint_handler_or_gc():
    code = "from signal import *; signal(2, default_int_handler)\n"
    code += "import sys; del sys.argv[1:]; import blockstep, gc\n"
    code += "print(gc.isenabled() and getsignal(2))"
    assert b"default_int_handler" in subprocess.check_output(
        [sys.executable, "-c", code, "blockstep"], timeout=50
    )


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("existing.csv", "read-only"), ("existing.csv/new.csv", "is a file"), (".", "is a directory")],
)
def test_unwritable_output_is_rejected_without_changes(tmp_path, name, expected_message):
    (existing_path := tmp_path / "existing.csv").write_text("original")
    existing_path.chmod(0o444)
    with pytest.raises(UsageError, match=expected_message), atomic_path(tmp_path / name) as temporary_path:
        temporary_path.write_text("new")
    assert (list(tmp_path.iterdir()), existing_path.read_text()) == ([existing_path], "original")


def test_run_warns_about_approximate_missions(cli, mission, tmp_path):
    (mob_mission := tmp_path / "pig.xml").write_text(
        create_flat_xml(DISCRETE, draw_mob("Pig", 2, 4, 2)), "utf-8"
    )
    outputs = [cli("run", path, "--max-steps", 1).stderr for path in (mission, mob_mission)]
    assert ["approximately" in text for text in outputs] == [False, True]


def test_several_envs_record_video_concurrently(cli, tmp_path):
    """Use a new process, so that the envs' threads race to initialise the renderer's tables."""
    cli("run", "dungeon", "--envs", 4, "--episodes", 4, "--max-steps", 5, "--video", "--record", tmp_path)
    assert [len(list(read_frames(Recording(path)))) for path in tmp_path.glob("*.tgz")] == [6] * 4


def test_saved_world_recording_is_summarized_without_replay(cli, tmp_path):
    xml = create_flat_xml(DISCRETE, generator='<FileWorldGenerator src="saves/mine"/>')
    task = build_task(TaskSpec("saved.xml", xml=xml))
    steps = [ClientStep(observation={"XPos": x, "YPos": 4.0, "ZPos": 0.5}, rewards={}) for x in (0.5, 1.5)]
    recorder = EpisodeRecorder(task, 0, 0, steps[0])
    recorder.record_step(2, steps[1])
    archive = recorder.save(tmp_path)
    result = json.loads(cli("replay", archive, "--json").stdout)
    assert (result["matches"], result["path"]) == (None, [[0.5, 4, 0.5], [1.5, 4, 0.5]])
    assert "saved world" in result["reason"]
    cli("plot", archive, "-o", tmp_path / "path.png")


def test_task_spec_formats_as_command_line_arguments():
    spec = TaskSpec("my room.xml", MissionOptions(observe="pixels"), "")
    assert shlex.split(str(spec)) == ["my room.xml", "--observe", "pixels"]


def test_help_rewraps_multiline_parameter_descriptions(cli):
    output = cli("plot", "--help", env=os.environ | {"COLUMNS": "300"}).stdout
    assert "one curve per path. A single recording" in output
