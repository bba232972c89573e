"""An agent's encoding is stored with it, and depends only on what it can observe."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.agent_servers import serve_agent
from support.games import (
    CONTINUOUS,
    DISCRETE,
    NEARBY,
    create_flat_xml,
    create_grid_handler,
    draw_block,
    draw_item,
    draw_mob,
)
from support.missions import draw_cuboid
from support.training import train_agent

from blockstep.agents.checkpoint import load_checkpoint
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.runner import run_episodes
from blockstep.errors import UsageError
from blockstep.launch.cli import app
from blockstep.mission_xml.names import BLOCKS
from blockstep.tasks.mission.task import MissionTask
from blockstep.tasks.options import MissionOptions
from blockstep.tasks.registry import find_task
from blockstep.tasks.spec import TaskSpec
from blockstep.training.algorithms import create_policy

FLOOR = create_grid_handler((-1, -1, -1), (1, -1, 1), absolute=False)
# Each handler's tag, with its children.
HANDLERS = {
    # Without `attack`, which would let the agent dig down to HIDDEN_BLOCKS and observe them.
    "DiscreteMovementCommands": ['<ModifierList type="deny-list"><command>attack</command></ModifierList>'],
    "InventoryCommands": [],
    "SimpleCraftCommands": [],
    "ObservationFromRay": [],
    "ObservationFromFullInventory": [],
    "ObservationFromGrid": [
        '<Grid name="floor"><min x="-1" y="-1" z="-1"/><max x="1" y="-1" z="1"/></Grid>',
        '<Grid name="feet"><min x="-1" y="0" z="0"/><max x="1" y="0" z="0"/></Grid>',
    ],
    "ObservationFromDistance": [
        '<Marker name="a" x="3" y="4" z="3"/>',
        '<Marker name="b" x="0" y="4" z="2"/>',
    ],
    "ObservationFromNearbyEntities": [
        '<Range name="close" xrange="2" yrange="2" zrange="2"/>',
        '<Range name="far" xrange="9" yrange="3" zrange="9"/>',
    ],
    "RewardForTouchingBlockType": [
        '<Block type="lava" reward="-8"/>',
        '<Block type="gold_block" reward="16"/>',
        '<Block type="sand" reward="1"/>',
    ],
    "RewardForCollectingItem": [
        '<Item type="apple" reward="2"/>',
        '<Item type="stick planks" reward="0.5"/>',
    ],
    "AgentQuitFromTouchingBlockType": ['<Block type="lava"/>', '<Block type="gold_block"/>'],
    "AgentQuitFromReachingCommandQuota": ['<Quota commands="movenorth" quota="6"/>'],
}
ROOM = (
    draw_cuboid("stone", -2, 3, -2, 4, 6, 4),
    draw_cuboid("air", -1, 4, -1, 3, 6, 3),
    draw_block("gold_block", 3, 3, 3),
    draw_block("lava", 2, 3, 0),
    draw_block("sand", 0, 3, 1),
    draw_block("clay", 1, 3, 1),
    draw_item("apple", 1, 4, 2),
)
BLOCK_TYPES = st.sampled_from(["obsidian", "gold_block", "lava", "air", "wooden_door", "ladder", "water"])
# Deep under the floor, or behind the walls.
HIDDEN_BLOCKS = st.builds(
    draw_block, BLOCK_TYPES, st.integers(-9, 9), st.integers(0, 1), st.integers(-9, 9)
) | st.builds(draw_block, BLOCK_TYPES, st.integers(6, 300), st.integers(2, 9), st.integers(-300, 300))


def create_room_xml(handlers=HANDLERS, hidden_blocks=()):
    text = "".join(f"<{tag}>{''.join(children)}</{tag}>" for tag, children in handlers.items())
    return create_flat_xml(text, *ROOM, *hidden_blocks, inventory=[("log", 3)])


def create_task(xml, encoding=None, **options):
    return MissionTask(TaskSpec("test.xml", MissionOptions(**options), xml, encoding=encoding))


def create_marker(x, y, z):
    marker = f'<Marker x="{x + 0.5}" y="{y}" z="{z + 0.5}" tolerance="0.5" reward="10" oneshot="true"/>'
    return f"<RewardForReachingPosition>{marker}</RewardForReachingPosition>"


def run_random_steps(task):
    envs = task.vector_env(4)
    actions = np.random.default_rng(0).integers(task.action_space.n, size=(40, 4))
    return [envs.reset(seed=0), *map(envs.step, actions)]


def evaluate_agent(checkpoint, spec, agent=None):
    job = BridgeJob(task=spec, clients=("embedded",), num_envs=2, episodes=2)
    return run_episodes(job, agent or create_policy(checkpoint), seed=0, max_steps=40)


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    """Return the checkpoints of a DQN and a tabular agent trained in ROOM, by run directory."""
    directory = tmp_path_factory.mktemp("agents")
    (path := directory / "room.xml").write_text(create_room_xml(), "utf-8")
    for name in ("dqn", "tabular"):
        train_agent(directory / name, 20_000, str(path), name)
    return {directory / name: load_checkpoint(directory / name) for name in ("dqn", "tabular")}


@st.composite
def permute_handlers(draw):
    return {tag: draw(st.permutations(HANDLERS[tag])) for tag in draw(st.permutations(list(HANDLERS)))}


@settings(max_examples=20)
@given(permute_handlers(), st.lists(HIDDEN_BLOCKS, max_size=4))
def test_handler_order_and_hidden_blocks_do_not_change_episodes(agents, handlers, hidden_blocks):
    original = create_task(create_room_xml())
    variant = create_task(create_room_xml(handlers, hidden_blocks))
    assert variant.spec.encoding == original.spec.encoding
    np.testing.assert_equal(run_random_steps(variant), run_random_steps(original))
    for checkpoint in agents.values():
        assert evaluate_agent(checkpoint, variant.spec) == evaluate_agent(checkpoint, checkpoint.task)


def test_buried_layers_and_distant_blocks_do_not_change_the_encoding():
    def derive_encoding(layers, *draw_objects):
        generator = f'<FlatWorldGenerator generatorString="3;{layers};1;"/>'
        return create_task(
            create_flat_xml(DISCRETE + FLOOR, *draw_objects, generator=generator)
        ).spec.encoding

    expected = derive_encoding("7,7,7,2")
    assert derive_encoding("7,7,49,2") == expected
    distant_blocks = draw_block("gold_block", 40, 3, 40), draw_block("stone", -30, 4, 2)
    assert derive_encoding("7,7,7,2", *distant_blocks) == expected
    distant_entities = draw_item("apple", 200, 1, 200), draw_mob("Pig", -200, 1, 9)
    assert derive_encoding("7,7,7,2", *distant_entities) == expected
    assert derive_encoding("7,7,7,2", draw_block("gold_block", 2, 3, 2)) != expected


@pytest.mark.parametrize("goal", [(20, 4, 20), (-90, 4, 3), (0, 4, 700)])
def test_position_does_not_saturate(goal):
    env = create_task(create_flat_xml(DISCRETE + create_marker(*goal))).single_env()
    step_count = max(map(abs, goal)) + 30
    for action in range(4):
        steps = [env.reset(seed=0), *(env.step(action)[::4] for _ in range(step_count))]
        assert len({state.tobytes() for state, _ in steps}) == step_count + 1
        assert len({info["state"] for _, info in steps}) == step_count + 1


def test_arena_covers_a_goal_block_and_the_route_around_a_wall():
    handlers = '<AgentQuitFromTouchingBlockType><Block type="gold_block"/></AgentQuitFromTouchingBlockType>'
    draw_objects = draw_cuboid("stone", -50, 4, 5, 30, 6, 5), draw_block("gold_block", 0, 3, 80)
    (state,) = create_task(create_flat_xml(DISCRETE + handlers, *draw_objects)).encoding.states
    end_x, _, end_z = np.add(state.arena_origin, state.arena_size)
    assert end_x > 31
    assert end_z > 80


def test_goal_reachable_only_by_digging_keeps_the_jump_actions():
    enclosure = (
        draw_cuboid("glass", -1, 4, -1, 1, 7, 5),
        draw_cuboid("air", 0, 4, 0, 0, 6, 0),
        draw_cuboid("air", 0, 5, 3, 0, 6, 4),
    )
    task = create_task(
        create_flat_xml(DISCRETE + create_marker(0, 5, 4), *enclosure, inventory=["iron_pickaxe"])
    )
    assert {("attack 1",), ("jumpsouth 1",)} <= set(task.actions)


def test_every_block_that_a_rule_names_has_a_category():
    names = sorted(set(BLOCKS) - {"air"})[:60]
    reward = f'<RewardForTouchingBlockType><Block type="{" ".join(names)}" reward="1"/>'
    task = create_task(create_flat_xml(f"{DISCRETE}{FLOOR}{reward}</RewardForTouchingBlockType>"))
    assert set(names) <= set(task.encoding.states[0].type_names)


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        ("ObservationFromGrid", r"a relative Grid from \(-1, -1, -1\) to \(1, -1, 1\)"),
        ("ObservationFromRay", "ObservationFromRay"),
        ("ObservationFromFullInventory", "ObservationFromFullInventory"),
        ("ObservationFromDistance", "a Marker named b"),
        ("ObservationFromNearbyEntities", "a Range of at least 2 x 2 x 2"),
        ("SimpleCraftCommands", "the command craft"),
    ],
)
def test_mission_without_a_required_handler_is_rejected(removed, message):
    xml = create_room_xml({tag: children for tag, children in HANDLERS.items() if tag != removed})
    with pytest.raises(UsageError, match=message):
        create_task(xml, create_task(create_room_xml()).spec.encoding)


def test_discrete_command_is_rejected_for_a_continuous_encoding():
    with pytest.raises(UsageError, match="the continuous form of the command move"):
        create_task(create_flat_xml(DISCRETE), create_task(create_flat_xml(CONTINUOUS)).spec.encoding)


def test_default_observations_are_added_to_another_mission():
    source = create_task(
        create_flat_xml(DISCRETE, draw_mob("Pig", 2, 4, 2), generator="<DefaultWorldGenerator/>")
    )
    task = create_task(create_flat_xml(DISCRETE + FLOOR, draw_mob("Pig", 3, 4, 3)), source.spec.encoding)
    assert task.observation_space == source.observation_space
    np.testing.assert_equal(task.single_env().reset(seed=0), task.client_env(EmbeddedClient()).reset(seed=0))


def test_commands_and_servers_use_the_agents_encoding(agents, tmp_path, capsys):
    """A visible block changes the encoding that the mission would derive for itself."""
    (path := tmp_path / "other.xml").write_text(
        create_room_xml(HANDLERS, [draw_block("wool", -1, 3, -1)]), "utf-8"
    )
    directory, checkpoint = next(iter(agents.items()))
    derived = find_task(str(path)).spec
    assert derived.encoding != checkpoint.task.encoding
    expected = evaluate_agent(checkpoint, replace(derived, encoding=checkpoint.task.encoding))[0]

    def run_command(*arguments):
        argv = [*map(str, arguments), "--episodes=1", "--max-steps=40", "--json"]
        assert app(argv, exit_on_error=False) == 0
        return json.loads(capsys.readouterr().out)

    assert run_command("eval", directory, "--task", path)["reward"] == expected.reward
    with serve_agent(create_policy(checkpoint)) as address:
        assert run_command("run", path, "--agent", address)["episodes"] == [expected._asdict()]


@pytest.mark.parametrize("unfreeze", [False, True])
def test_dojo_skills_keep_their_own_state_and_actions(tmp_path, unfreeze):
    missions = {
        "walk": create_flat_xml(CONTINUOUS + create_marker(0, 4, 3)),
        "fight": create_flat_xml(CONTINUOUS + NEARBY + create_marker(2, 4, 0), draw_mob("Pig", 2, 4, 2)),
        "full": create_flat_xml(
            CONTINUOUS + NEARBY + FLOOR + create_marker(9, 4, 9), draw_mob("Cow", 3, 4, 1)
        ),
    }
    for name, xml in missions.items():
        (tmp_path / f"{name}.xml").write_text(xml, "utf-8")
    skills = {
        str(tmp_path / name): train_agent(tmp_path / name, 3000, str(tmp_path / f"{name}.xml"))
        for name in ("walk", "fight")
    }
    agent_options = {"skill": tuple(skills), "unfreeze": unfreeze}
    train_agent(tmp_path / "dojo", 20_000, str(tmp_path / "full.xml"), "dojo", agent_options=agent_options)
    policy = create_policy(load_checkpoint(tmp_path / "dojo"))
    observations = policy.task.vector_env(1).reset(seed=0)[0]
    np.testing.assert_equal(policy.task.client_env(EmbeddedClient()).reset(seed=0)[0], observations[0])
    for name, skill in skills.items():
        task = create_task(missions["full"], skill.task.encoding)
        module = policy.skills.modules[name]
        expected = create_policy(skill).q_function.compute_values(task.vector_env(1).reset(seed=0)[0])[0]
        actions = [policy.task.encoding.complete_action(action) for action in task.actions]
        indices = [policy.task.actions.index(action) for action in actions]
        assert set(indices) == set(np.flatnonzero(module.action_mask))
        assert all("attack 0" in action or "attack 1" in action for action in actions)
        if not unfreeze:
            np.testing.assert_array_equal(module.compute_values(observations)[0, indices], expected)


def test_gymnasium_accepts_another_envs_encoding(tmp_path):
    source = create_task(create_flat_xml(DISCRETE + FLOOR + create_marker(20, 4, 20)))
    (path := tmp_path / "other.xml").write_text(create_flat_xml(DISCRETE + FLOOR), "utf-8")
    env = gymnasium.make("blockstep/Mission-v0", xml=path, encoding=source.spec.encoding)
    np.testing.assert_array_equal(env.reset(seed=0)[0], source.single_env().reset(seed=0)[0])


def test_corrupt_encoding_is_rejected():
    with pytest.raises(UsageError, match="encoding cannot be read"):
        create_task(create_flat_xml(DISCRETE), '{"version": 2}')


def test_training_warns_about_a_mission_without_rewards(tmp_path, caplog):
    (path := tmp_path / "empty.xml").write_text(create_flat_xml(DISCRETE), "utf-8")
    app(["train", str(path), "--steps=100", "--bridges=0", f"--out={tmp_path / 'run'}"], exit_on_error=False)
    assert "empty.xml: The mission has no reward handler" in caplog.text
