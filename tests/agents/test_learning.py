"""Each value-based algorithm learns a small task from a fixed seed."""

from itertools import islice

import numpy as np
import pytest
from support.games import DISCRETE, create_flat_xml
from support.training import compute_mean_metric, play_checkpoint, train_agent

from blockstep.agents.checkpoint import load_checkpoint
from blockstep.agents.policies import GreedyPolicy
from blockstep.bridge.loop import create_session_spec, iter_steps
from blockstep.errors import UsageError
from blockstep.tasks.registry import build_task

pytestmark = pytest.mark.slow


def train_dojo_network(directory, steps, task="simple", **agent_options):
    return train_agent(directory, steps, task, "dojo", agent_options=agent_options)


def compute_mean_score(checkpoint, policy):
    return np.mean([result.score for result in play_checkpoint(checkpoint, agent=policy)])


def test_default_dqn_learns_the_default_dungeon(tmp_path):
    assert compute_mean_metric(train_agent(tmp_path, 8_000_000), "success") > 0.95


@pytest.mark.parametrize(
    "arguments",
    [{"agent_options": {name: True}} for name in ("replay", "double", "dueling", "prioritised")]
    + [{"preset": "paper"}],
    ids=str,
)
def test_classic_dqn_learns_a_small_dungeon(tmp_path, arguments):
    assert compute_mean_metric(train_agent(tmp_path, 400_000, size="8", **arguments), "success") >= 0.9


def test_default_dqn_finds_the_optimal_cliff_walking_path(tmp_path, shared):
    checkpoint = train_agent(tmp_path, 2_500_000, str(shared / "missions/malmo/cliff_walking_1.xml"))
    (result,) = play_checkpoint(checkpoint, episodes=1)
    assert (result.steps, result.reward) == (13, 87)


def test_tabular_agent_finds_the_shortest_safe_path(tmp_path):
    checkpoint = train_agent(tmp_path, 500_000, agent="tabular", size="40x20", bonuses=0, layout_seed=3)
    (result,) = play_checkpoint(checkpoint, episodes=1)
    assert result.success
    assert result.steps == build_task(checkpoint.task).compute_shortest_path_length(3)


@pytest.fixture(scope="module")
def frozen_directory(tmp_path_factory):
    """Return the run directory of a dojo network with frozen skills."""
    directory = tmp_path_factory.mktemp("frozen")
    train_dojo_network(directory, 1_000_000)
    return directory


def test_frozen_dojo_network_outperforms_each_skill_and_leaves_it_unchanged(frozen_directory):
    network = load_checkpoint(frozen_directory)
    assert list(network.skills) == ["dojo-diamond", "dojo-zombie", "dojo-explore"]
    network_score = compute_mean_metric(network, "score")
    for name, skill in network.skills.items():
        pretrained = load_checkpoint(frozen_directory / "skills" / name)
        np.testing.assert_array_equal(skill.arrays["parameters"], pretrained.arrays["parameters"])
        assert network_score > compute_mean_score(network, GreedyPolicy(skill)) + 1


def test_unfreeze_trains_the_skills(tmp_path):
    network = train_dojo_network(tmp_path, 200_000, unfreeze=True)
    pretrained = load_checkpoint(tmp_path / "skills" / "dojo-diamond")
    assert pretrained.config.masked_channels == ()
    assert load_checkpoint(tmp_path).skills["dojo-diamond"].arrays["updates"] > pretrained.arrays["updates"]
    assert network.is_finished


def test_cointoss_learns_without_dojos_or_a_meta_module(tmp_path):
    network = train_dojo_network(tmp_path, 500_000, cointoss=True)
    policy = GreedyPolicy(network)
    assert compute_mean_score(network, policy) > 5
    counts = policy.skills.selection_counts
    assert counts / counts.sum() == pytest.approx([1 / 3] * 3, abs=0.02)
    assert network.arrays["updates"] == 0
    assert not (tmp_path / "skills").exists()


def test_hold_keeps_a_skill_active_for_its_step_count(tmp_path):
    agent_options = {"cointoss": True, "hold": 3}
    policy = GreedyPolicy(
        train_agent(tmp_path, 2000, "simple", "dojo", agent_options=agent_options, zombies=0)
    )
    session, _ = policy.join(create_session_spec(policy.task, 1))
    count_history = [policy.skills.selection_counts.copy()]
    for _ in islice(iter_steps(policy.task.vector_env(1), session, 0), 60):
        count_history.append(policy.skills.selection_counts.copy())
    selected_skills = np.diff(count_history, axis=0).argmax(axis=1).reshape(-1, 3)
    assert (selected_skills == selected_skills[:, :1]).all()
    assert set(selected_skills[:, 0]) == {0, 1}  # without zombies, there is no zombie dojo


def test_user_skills_keep_their_architectures_and_must_match_the_task(tmp_path, frozen_directory):
    linear_skill = str(tmp_path / "linear")
    deep_skill = str(frozen_directory / "skills" / "dojo-diamond")
    train_agent(
        tmp_path / "linear", 5000, "dojo-zombie", agent_options={"network": "linear"}, setting="simple"
    )
    train_dojo_network(tmp_path / "run", 30_000, skill=(linear_skill, deep_skill), extra_module=True)
    skills = load_checkpoint(tmp_path / "run").skills
    architectures = {name: skill.config.network for name, skill in skills.items()}
    assert architectures == {linear_skill: "linear", deep_skill: "deep", "extra": "deep"}

    with pytest.raises(UsageError, match="5x9x9 uint8 inputs"):
        train_dojo_network(tmp_path / "other", 1000, "complex", skill=(linear_skill, deep_skill))
    assert not (tmp_path / "other").exists()


def test_default_dqn_reaches_a_distant_goal_on_an_empty_plain(tmp_path):
    marker = '<Marker x="-18.5" y="4" z="22.5" tolerance="0.5"'
    handlers = f"""{DISCRETE}<AgentQuitFromTimeUp timeLimitMs="30000"/>
        <RewardForReachingPosition>{marker} reward="100" oneshot="true"/></RewardForReachingPosition>
        <AgentQuitFromReachingPosition>{marker}/></AgentQuitFromReachingPosition>"""
    (path := tmp_path / "plain.xml").write_text(create_flat_xml(handlers), "utf-8")
    checkpoint = train_agent(tmp_path / "run", 3_000_000, str(path))
    (result,) = play_checkpoint(checkpoint, episodes=1)
    assert result.success
