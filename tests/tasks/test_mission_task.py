"""A mission file as a task: its actions, rewards and endings, on the engine and on a client."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv
from support.games import (
    CONTINUOUS,
    DISCRETE,
    HUMAN_LEVEL,
    NEARBY,
    create_flat_xml,
    create_grid_handler,
    draw_block,
    draw_item,
    draw_mob,
)
from support.missions import draw_cuboid

from blockstep.bridge.embedded import EmbeddedClient
from blockstep.errors import UsageError
from blockstep.mission_xml.check import check_file
from blockstep.tasks.client import ClientError
from blockstep.tasks.mission.task import MissionTask
from blockstep.tasks.options import MissionOptions
from blockstep.tasks.registry import find_task
from blockstep.tasks.spec import TaskSpec

GOAL = """<RewardForSendingCommand reward="-1"/>
    <RewardForTouchingBlockType><Block type="gold_block" reward="10"/></RewardForTouchingBlockType>
    <AgentQuitFromTouchingBlockType><Block type="gold_block lava"/></AgentQuitFromTouchingBlockType>"""
OBSERVATIONS_AND_ITEMS = f"""{NEARBY}{create_grid_handler((-1, -1, -1), (1, 0, 1), absolute=False)}
    <ObservationFromRay/><ObservationFromFullInventory/><InventoryCommands/><SimpleCraftCommands/>
    <AgentQuitFromTimeUp timeLimitMs="2000"/>
    <ObservationFromDistance><Marker name="far" x="9" y="4" z="9"/></ObservationFromDistance>
    <RewardForCollectingItem dimension="2"><Item type="dirt apple stick" reward="0.1"/>
    </RewardForCollectingItem>"""
ENTITIES = (
    draw_mob("Pig", 2, 4, 2),
    draw_mob("Zombie", -3, 4, 3),
    *(draw_item("apple", x, 4, 3) for x in range(-4, 5)),
)
MISSIONS = {
    "goal": create_flat_xml(DISCRETE + GOAL, draw_block("gold_block", 0, 3, 2), draw_block("lava", 1, 3, 0)),
    "digging": create_flat_xml(
        DISCRETE + OBSERVATIONS_AND_ITEMS, *ENTITIES, inventory=["iron_sword", ("log", 9)], pitch=45
    ),
    "continuous": create_flat_xml(
        CONTINUOUS + OBSERVATIONS_AND_ITEMS, *ENTITIES, inventory=["iron_sword", ("log", 9)], pitch=45
    ),
    "hills": create_flat_xml(
        HUMAN_LEVEL + '<CameraCommands/><ObservationFromCompass/><AgentQuitFromTimeUp timeLimitMs="2000"/>',
        generator="<DefaultWorldGenerator/>",
    ),
}


def create_task(xml, **options):
    return MissionTask(TaskSpec("test.xml", MissionOptions(**options), xml))


def run_action(env, action):
    """Take the action whose commands are `action`. Return the step's result without the observation."""
    return env.step(env.task.actions.index(action))[1:]


def assert_envs_agree(task, step_count):
    engine_env = task.single_env()
    client_env = task.client_env(EmbeddedClient())
    np.testing.assert_equal(engine_env.reset(seed=5), client_env.reset(seed=5))
    for action in np.random.default_rng(0).integers(task.action_space.n, size=step_count):
        result = engine_env.step(action)
        np.testing.assert_equal(result, client_env.step(action))
        assert result[0] in task.observation_space
        engine_step, client_step = engine_env.get_client_step(), client_env.get_client_step()
        assert (engine_step.rewards, engine_step.ending) == (client_step.rewards, client_step.ending)
        assert engine_step.observation.items() <= client_step.observation.items()
        assert "XPos" in engine_step.observation
        if result[2] or result[3]:
            np.testing.assert_equal(engine_env.reset(), client_env.reset())


@pytest.mark.parametrize("name", MISSIONS)
def test_client_env_matches_the_engine_env(name):
    assert_envs_agree(create_task(MISSIONS[name]), 150)


def test_client_env_renders_the_same_frames():
    task = create_task(MISSIONS["continuous"], observe="pixels", frame="32x24")
    assert task.observation_space == gymnasium.spaces.Box(0, 255, (24, 32, 3), np.uint8)
    assert_envs_agree(task, 50)


def test_every_supported_shared_mission_runs_on_both_envs(shared):
    paths = sorted((shared / "missions").glob("*/*.xml"))
    runnable = [
        path
        for path in paths
        if (report := check_file(path)).is_valid and report.engine_support != "unsupported"
    ]
    assert len(runnable) >= 48
    for path in runnable:
        assert_envs_agree(find_task(str(path)), 200)


@pytest.mark.parametrize("name", MISSIONS)
def test_vector_env_matches_sync_vector_env_across_episodes(name):
    task = create_task(MISSIONS[name])
    vector_env = task.vector_env(3)
    sync_env = SyncVectorEnv([task.single_env] * 3)
    np.testing.assert_equal(vector_env.reset(seed=1), sync_env.reset(seed=1))
    ending_count = 0
    for actions in np.random.default_rng(0).integers(task.action_space.n, size=(100, 3)):
        result = vector_env.step(actions)
        np.testing.assert_equal(result, sync_env.step(actions))
        ending_count += (result[2] | result[3]).sum()
    assert ending_count >= 3


def test_vector_env_frames_show_each_envs_own_items():
    task = create_task(MISSIONS["digging"], observe="pixels", frame="24")
    vector_env = task.vector_env(3)
    sync_env = SyncVectorEnv([task.single_env] * 3)
    np.testing.assert_equal(vector_env.reset(seed=1), sync_env.reset(seed=1))
    for actions in np.random.default_rng(0).integers(task.action_space.n, size=(60, 3)):
        np.testing.assert_equal(vector_env.step(actions), sync_env.step(actions))


def test_reset_clears_the_previous_episode():
    def run_episode(env):
        actions = np.random.default_rng(1).integers(env.action_space.n, size=39)
        return [env.reset(seed=4), *map(env.step, actions), env.get_client_step().observation]

    env = create_task(MISSIONS["digging"]).single_env()
    np.testing.assert_equal(run_episode(env), run_episode(env))


def test_gymnasium_makes_the_env_from_a_file(tmp_path):
    (path := tmp_path / "goal.xml").write_text(MISSIONS["goal"], "utf-8")
    check_env(gymnasium.make("blockstep/Mission-v0", xml=path).unwrapped, skip_render_check=True)
    env = gymnasium.make("blockstep/Mission-v0", xml=path, render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().std() > 10


def test_flat_arena_has_four_compass_moves_and_a_ledge_adds_jumps():
    compass_moves = [(f"move{direction} 1",) for direction in ("north", "south", "east", "west")]
    assert list(create_task(MISSIONS["goal"]).actions) == compass_moves
    assert ("jumpsouth 1",) in create_task(create_flat_xml(DISCRETE, draw_block("stone", 0, 4, 2))).actions


@pytest.mark.parametrize(
    ("action", "expected"), [(("jumpsouth 1",), (-1, True)), (("jumpsouth 1",) * 2, (8, True))]
)
def test_step_lasts_until_the_player_lands_and_a_double_jump_crosses_a_gap(action, expected):
    lava_pool = (
        draw_cuboid("lava", -2, 3, -2, 2, 3, 4),
        draw_block("stone", 0, 3, 0),
        draw_block("gold_block", 0, 3, 2),
    )
    task = create_task(create_flat_xml(DISCRETE + GOAL, *lava_pool))
    for env in (task.single_env(), task.client_env(EmbeddedClient())):
        env.reset(seed=0)
        assert run_action(env, action)[:2] == expected


def test_actions_respect_an_allow_list():
    allow_list = (
        '<ModifierList type="allow-list"><command>move</command><command>turn</command></ModifierList>'
    )
    task = create_task(create_flat_xml(f"<DiscreteMovementCommands>{allow_list}</DiscreteMovementCommands>"))
    assert task.actions == (("move 1",), ("move -1",), ("turn 1",), ("turn -1",))


def test_every_continuous_action_sets_every_control():
    task = create_task(MISSIONS["continuous"])
    verb_sets = [{command.split()[0] for command in action} for action in task.actions]
    assert all(verbs >= {"move", "turn", "strafe", "jump", "attack", "use", "pitch"} for verbs in verb_sets)
    assert {"hotbar.2 1", "craft stick", "craft planks"} <= {
        command for action in task.actions for command in action
    }


def test_each_cell_has_a_distinct_state():
    env = create_task(create_flat_xml(DISCRETE, draw_cuboid("stone", -2, 3, -2, 5, 3, 5))).single_env()
    results = [env.reset(seed=0), *(env.step(action)[::4] for action in (1, 1, 2, 2, 0, 0, 3, 3))]
    assert len({state.tobytes() for state, _ in results}) == len({info["state"] for _, info in results}) == 8
    assert results[-1][1]["state"] == results[0][1]["state"]


def test_goal_terminates_with_success_and_lava_without():
    env = create_task(MISSIONS["goal"]).single_env()
    env.reset(seed=0)
    run_action(env, ("movesouth 1",))
    reward, terminated, truncated, info = run_action(env, ("movesouth 1",))
    assert (reward, terminated, truncated, info["success"], info["score"]) == (9, True, False, True, 8)
    env.reset()
    reward, terminated, truncated, info = run_action(env, ("moveeast 1",))
    assert (reward, terminated, truncated, info["success"]) == (-1, True, False, False)


@pytest.mark.parametrize(
    ("handler", "step_count"),
    [
        ('<AgentQuitFromReachingCommandQuota total="7"/>', 7),
        ('<AgentQuitFromTimeUp timeLimitMs="1000" description="slow"/>', 20),
        ("", 12_000),
    ],
)
def test_limits_truncate_and_the_default_limit_is_ten_minutes(handler, step_count):
    env = create_task(create_flat_xml(DISCRETE + handler)).single_env()
    env.reset(seed=0)
    end_flags = [env.step(step % 2)[2:4] for step in range(step_count)]
    assert end_flags == [(False, False)] * (step_count - 1) + [(False, True)]


@pytest.mark.parametrize("on_client", [False, True])
def test_first_ticks_reward_is_returned_by_the_first_step(on_client):
    task = create_task(create_flat_xml(DISCRETE + GOAL, draw_block("gold_block", 0, 3, 0)))
    env = task.client_env(EmbeddedClient()) if on_client else task.single_env()
    env.reset(seed=0)
    assert env.step(0)[1:3] == (10, True)


def test_layout_seed_fixes_the_terrain():
    def collect_first_frames(**options):
        env = create_task(MISSIONS["hills"], observe="pixels", frame="16", **options).single_env()
        return {env.reset(seed=seed)[0].tobytes() for seed in range(3)}

    assert (len(collect_first_frames()), len(collect_first_frames(layout_seed=7))) == (3, 1)


def test_unobserved_final_step_repeats_the_previous_state():
    class UnobservedEndingClient(EmbeddedClient):
        def step(self, commands, ticks=1):
            step = super().step(commands, ticks)
            return replace(step, observation={}) if step.ending else step

    env = create_task(MISSIONS["goal"]).client_env(UnobservedEndingClient())
    before, _ = env.reset(seed=0)
    after, reward, terminated, *_ = env.step(2)
    assert (before == after).all()
    assert (reward, terminated) == (-1, True)


def test_embedded_client_requires_a_running_mission():
    with pytest.raises(ClientError, match="No mission is running"):
        EmbeddedClient().step(["move 1"])


@pytest.mark.parametrize("action", [-1, 4, 2**70, 0.5])
def test_invalid_action_is_rejected(action):
    env = create_task(MISSIONS["goal"]).single_env()
    env.reset(seed=0)
    with pytest.raises(UsageError, match="from 0 to 3"):
        env.step(action)


@pytest.mark.parametrize("options", [{"frame": "64"}, {"observe": "pixels", "frame": "0x9"}])
def test_invalid_options_are_rejected(options):
    with pytest.raises(UsageError, match="--frame"):
        create_task(MISSIONS["goal"], **options)


@pytest.mark.parametrize(
    "limit", ['<AgentQuitFromTimeUp timeLimitMs="100"/>', '<AgentQuitFromReachingCommandQuota total="2"/>']
)
def test_limit_without_a_description_gets_no_ending_reward(limit):
    cases = (f'<Reward description="{name}" reward="5"/>' for name in ("time_up", "command_quota_reached"))
    env = create_task(
        create_flat_xml(f"{DISCRETE}{limit}<RewardForMissionEnd>{''.join(cases)}</RewardForMissionEnd>")
    ).single_env()
    env.reset(seed=0)
    assert [env.step(0)[1:4] for _ in range(2)] == [(0, False, False), (0, False, True)]


def test_engine_env_reports_the_contents_of_a_drawn_chest():
    chest = (
        '<DrawContainer type="chest" x="0" y="5" z="2"><Object type="apple" quantity="3"/></DrawContainer>'
    )
    xml = create_flat_xml(DISCRETE + '<ObservationFromFullInventory flat="false"/>', chest)
    env = MissionTask(TaskSpec("chest.xml", xml=xml)).single_env()
    for _ in range(2):
        env.reset(seed=0)
        assert [stack["type"] for stack in env.get_client_step().observation["inventory"]] == ["apple"]
