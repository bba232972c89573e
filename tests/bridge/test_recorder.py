"""The Recorder wrapper, in the foreground and with a background process."""

from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pytest
from support.archives import unpack_archive

from blockstep.bridge.envs import open_envs
from blockstep.bridge.recorder import Recorder
from blockstep.errors import BlockstepError, UsageError
from blockstep.mission_xml.messages import parse_mission_init
from blockstep.mission_xml.reader import parse_mission
from blockstep.recordings.finding import find_recordings
from blockstep.recordings.reader import Recording
from blockstep.recordings.steps import read_steps
from blockstep.recordings.video import read_frames
from blockstep.tasks.registry import find_task


class Transition(NamedTuple):
    action: int
    q_values: tuple
    reward: float


@pytest.fixture(scope="module")
def task():
    return find_task("dungeon", {"size": "7"})


def run_random_steps(recorder, step_count, seed=0):
    """Return the transitions of every episode, and the success of every finished one, both by seed."""
    rng = np.random.default_rng(seed)
    transitions = defaultdict(list)
    successes = {}
    is_resetting = np.zeros(recorder.num_envs, bool)
    recorder.reset(seed=seed)
    for _ in range(step_count):
        recorder.q_values = q_values = rng.integers(-99, 99, (recorder.num_envs, 4)).astype(np.float32)
        actions = q_values.argmax(1)
        _, rewards, terminated, truncated, info = recorder.step(actions)
        for env in np.flatnonzero(~is_resetting):
            transitions[info["seed"][env]].append(
                Transition(actions[env], tuple(q_values[env]), rewards[env])
            )
        is_resetting = terminated | truncated
        successes |= {info["seed"][env]: info["success"][env] for env in np.flatnonzero(is_resetting)}
    return transitions, successes


def load_recordings(directory):
    return [Recording(path) for path in find_recordings(directory)]


def compute_return(episode):
    return sum(transition.reward for transition in episode)


@pytest.mark.parametrize("background", [False, True])
def test_recordings_contain_the_agents_actions_and_rewards(task, tmp_path, background):
    with closing(Recorder(task.vector_env(16), tmp_path, every=3, background=background)) as recorder:
        transitions, successes = run_random_steps(recorder, 150)
    recordings = load_recordings(tmp_path)
    for recording in recordings:
        seed = recording.provenance.seed
        episode = transitions[seed]
        assert [(*step.decision, step.reward) for step in read_steps(recording)] == episode
        assert (recording.steps, recording.reward) == (len(episode), compute_return(episode))
        assert (recording.provenance.success, recording.problems) == (successes.get(seed), [])
        assert recording.final_reward == (episode[-1].reward if seed in successes else None)
    assert parse_mission(parse_mission_init(recordings[0].mission_init).mission_xml) == task.mission(0)
    assert [recording.iteration for recording in recordings][:20] == list(range(0, 60, 3))
    assert {recording.provenance.seed for recording in recordings} >= set(list(transitions)[:16:3])
    assert abs(len(recordings) - len(transitions) / 3) <= 8


def test_bridges_and_resumed_runs_interleave_iterations_and_overwrite_nothing(task, tmp_path):
    for bridge_index, first_iteration in ((0, 101), (1, 101), (1, 111)):  # the last is a restart
        options = {"first_iteration": first_iteration, "bridge_index": bridge_index, "bridge_count": 2}
        with closing(Recorder(task.vector_env(10), tmp_path, every=5, **options)) as recorder:
            run_random_steps(recorder, 1, seed=bridge_index)
    assert [path.name for path in find_recordings(tmp_path)] == [
        *(f"dungeon-map0-rep{iteration}.tgz" for iteration in (105, 110, 115, 120, 125)),
        "dungeon.2-map0-rep115.tgz",
    ]


def test_episode_limit_records_each_seed_once_even_if_unfinished(task, tmp_path):
    with closing(Recorder(task.vector_env(4), tmp_path, episodes=6)) as recorder:
        run_random_steps(recorder, 100, seed=50)
        run_random_steps(recorder, 1, seed=54)
    recordings = load_recordings(tmp_path)
    assert [recording.iteration for recording in recordings] == list(range(6))
    assert [recording.provenance.seed for recording in recordings] == list(range(50, 56))
    assert [(recording.steps, recording.ending) for recording in recordings[4:]] == [(1, None)] * 2


def test_recording_has_frames_and_no_injected_commands(task, tmp_path):
    with closing(Recorder(open_envs(task, ["embedded"], 1, video=True), tmp_path, episodes=1)) as recorder:
        transitions, _ = run_random_steps(recorder, 43)
    episode = transitions[0]
    [recording] = load_recordings(tmp_path)
    assert len(list(read_frames(recording))) == len(list(recording.frame_poses())) == len(episode) + 1
    assert (recording.command_count, recording.reward) == (len(episode), compute_return(episode))
    assert b"chat" not in unpack_archive(recording.path)["commands.txt"]


def test_background_failure_is_raised(task, tmp_path):
    recorder = Recorder(task.vector_env(4), tmp_path / "deleted", background=True)
    (tmp_path / "deleted").rmdir()
    with pytest.raises(BlockstepError, match=r"Recording failed.*No such file"), closing(recorder):
        run_random_steps(recorder, 50)


def test_file_is_rejected_as_the_directory(task, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="is a file"):
        Recorder(task.vector_env(1), tmp_path / "file")
