"""Success is determined by the cause of the ending, on the engine and on a client."""

import pytest
from support.games import DISCRETE, create_flat_xml, draw_block, draw_item
from support.missions import draw_cuboid

from blockstep.bridge.embedded import EmbeddedClient
from blockstep.errors import UsageError
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.success import SuccessCriteria
from blockstep.tasks.mission.task import MissionTask
from blockstep.tasks.options import MissionOptions
from blockstep.tasks.registry import find_task
from blockstep.tasks.spec import TaskSpec

# One step from the start, each direction leads to a different ending.
WORLD = (
    draw_block("gold_block", 0, 3, 1),
    draw_block("lava", 1, 3, 0),
    draw_block("obsidian", -1, 3, 0),
    draw_cuboid("air", 0, 0, -1, 0, 3, -1),
)
GOLD, LAVA, OBSIDIAN, VOID, WAIT = "movesouth 1", "moveeast 1", "movewest 1", "movenorth 1", None
TIME_LIMIT = '<AgentQuitFromTimeUp timeLimitMs="5000" description="timeout"/>'
STEP_COST = '<RewardForSendingCommand reward="-1"/>'
TICK_REWARD = '<RewardForTimeTaken initialReward="0" delta="1" density="PER_TICK"/>'
MARKER = '<AgentQuitFromReachingPosition><Marker x="0.5" y="4" z="1.5"/></AgentQuitFromReachingPosition>'


def create_block_quit(*block_types, description=""):
    blocks = "".join(f'<Block type="{name}" description="{description}"/>' for name in block_types)
    return f"<AgentQuitFromTouchingBlockType>{blocks}</AgentQuitFromTouchingBlockType>"


def create_touch_reward(**rewards):
    blocks = "".join(f'<Block type="{name}" reward="{reward}"/>' for name, reward in rewards.items())
    return f"<RewardForTouchingBlockType>{blocks}</RewardForTouchingBlockType>"


def create_position_penalty(z, tolerance):
    marker = f'<Marker x="0.5" y="4" z="{z}" tolerance="{tolerance}" reward="-5" oneshot="true"/>'
    return f"<RewardForReachingPosition>{marker}</RewardForReachingPosition>"


def create_ending_reward(description, reward, death=0):
    case = f'<Reward description="{description}" reward="{reward}"/>'
    return f'<RewardForMissionEnd rewardForDeath="{death}">{case}</RewardForMissionEnd>'


def create_task(handlers, draw_objects=WORLD, **options):
    xml = create_flat_xml(DISCRETE + TIME_LIMIT + handlers, *draw_objects)
    return MissionTask(TaskSpec("test.xml", MissionOptions(**options), xml))


def run_episode(env, command):
    """Send `command` once, then alternate north and south until the episode ends. Return its success."""
    env.reset(seed=0)
    for text in [command] * bool(command) + [VOID, GOLD] * 100:
        _, _, terminated, truncated, info = env.step(env.task.actions.index((text,)))
        if terminated or truncated:
            assert info["is_success"] == info["success"]
            return info["success"]
    raise AssertionError("The episode did not end.")


CASES = {
    "position with a step cost": (STEP_COST + MARKER, GOLD, True),
    "block with a step cost": (STEP_COST + create_block_quit("gold_block lava"), GOLD, True),
    "lava that shares the goal's element": (STEP_COST + create_block_quit("gold_block lava"), LAVA, False),
    "lava with a reward per tick": (TICK_REWARD + create_block_quit("lava"), LAVA, False),
    "rewarded lava": (create_touch_reward(lava=5) + create_block_quit("lava"), LAVA, False),
    "block that ends a reward per tick": (TICK_REWARD + create_block_quit("obsidian"), OBSIDIAN, False),
    "penalised block": (create_touch_reward(obsidian=-5) + create_block_quit("obsidian"), OBSIDIAN, False),
    "penalised position": (
        MARKER.replace("/>", ' description="trap"/>') + create_ending_reward("TRAP", -5),
        GOLD,
        False,
    ),
    "trap beside a goal": (
        create_touch_reward(gold_block=5) + create_block_quit("gold_block", "obsidian"),
        OBSIDIAN,
        False,
    ),
    "goal with lava's description": (create_block_quit("gold_block", "lava", description="over"), GOLD, True),
    "lava with the goal's description": (
        create_block_quit("gold_block", "lava", description="over"),
        LAVA,
        False,
    ),
    "goal with the time limit's description": (
        create_block_quit("gold_block", description="timeout"),
        GOLD,
        True,
    ),
    "position on a penalised block": (MARKER + create_touch_reward(gold_block=-5), GOLD, False),
    "block under a penalised position": (
        create_block_quit("gold_block") + create_position_penalty(1.5, 0.5),
        GOLD,
        False,
    ),
    "position in a penalised area": (MARKER + create_position_penalty(2.5, 1.5), GOLD, False),
    "rewarded death": (create_ending_reward("none", 1, death=9), VOID, False),
    "time limit with a reward per tick": (TICK_REWARD, WAIT, False),
    "rewarded time limit": (create_ending_reward("timeout", 9), WAIT, True),
}


@pytest.mark.parametrize(("handlers", "command", "expected"), CASES.values(), ids=CASES)
def test_success_is_determined_by_the_ending(handlers, command, expected):
    task = create_task(handlers, WORLD if command else ())
    for env in (task.single_env(), task.client_env(EmbeddedClient())):
        assert run_episode(env, command) is expected


def test_collecting_a_goal_item_is_a_success():
    handler = '<AgentQuitFromCollectingItem><Item type="apple"/></AgentQuitFromCollectingItem>'
    assert run_episode(create_task(STEP_COST + handler, [draw_item("apple", 0, 4, 1)]).single_env(), GOLD)


def test_rewarded_time_limit_still_truncates():
    env = create_task(create_ending_reward("timeout", 9), ()).single_env()
    env.reset(seed=0)
    *_, (_, reward, terminated, truncated, info) = (env.step(step % 2) for step in range(100))
    assert (reward, terminated, truncated, info["success"]) == (9, False, True, True)


@pytest.mark.parametrize("description", ["", "over"])
def test_success_option_selects_the_successful_endings(description):
    handlers = create_block_quit("gold_block obsidian", description=description)
    assert "--success" in create_task(handlers).warnings[0]
    task = create_task(handlers, success="Obsidian")
    assert not task.warnings
    for env in (task.single_env(), task.client_env(EmbeddedClient())):
        assert (run_episode(env, GOLD), run_episode(env, OBSIDIAN)) == (False, True)
    assert TaskSpec.from_json(task.spec.to_json()) == task.spec


def test_single_ending_is_ambiguous_only_with_another_reward_source():
    assert "successes: none" in create_task(TICK_REWARD + create_block_quit("gold_block")).warnings[0]
    assert not create_task(STEP_COST + create_block_quit("gold_block")).warnings


def test_unknown_ending_is_rejected_with_the_valid_names():
    with pytest.raises(UsageError, match=r"'gold' matches none .* gold_block, time_up, timeout"):
        create_task(create_block_quit("gold_block"), success="gold")


def test_agents_success_option_applies_to_missions_with_those_endings(tmp_path):
    trained_on = create_task(create_block_quit("gold_block obsidian"), success="obsidian").spec
    for block_types, expected in (("obsidian gold_block", ("obsidian",)), ("gold_block", None)):
        (path := tmp_path / "other.xml").write_text(
            create_flat_xml(DISCRETE + create_block_quit(block_types), *WORLD), "utf-8"
        )
        assert find_task(str(path), {}, trained_on).spec.options.success == expected


@pytest.mark.parametrize(("last_reward", "expected"), [(99, True), (-51, False)])
def test_last_reward_identifies_an_ending_without_a_description(last_reward, expected):
    handlers = create_touch_reward(gold_block=100, lava=-50) + create_block_quit("gold_block", "lava")
    criteria = SuccessCriteria(parse_mission(create_flat_xml(handlers)))
    assert criteria.is_success(MissionEnded(), last_reward) is expected
