"""Storage growth and its limits, drop merging, and the cost of many entities."""

import signal
import time
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from support.games import (
    CHAT,
    CONTINUOUS,
    DISCRETE,
    NEARBY,
    count_inventory_items,
    create_flat_xml,
    create_game,
    draw_block,
    draw_item,
    draw_mob,
    get_other_entities,
    run_commands,
)
from support.missions import draw_cuboid

from blockstep.engine.voxel.content.mobs import get_entity_template
from blockstep.engine.voxel.entities.storage import add_entity
from blockstep.engine.voxel.game import Game
from blockstep.engine.voxel.player.scripts import create_script_table
from blockstep.engine.voxel.simulation import SimulationBatch
from blockstep.engine.voxel.tick import step_batch
from blockstep.errors import UsageError
from blockstep.mission_xml import limits
from blockstep.mission_xml.check import check_source
from blockstep.mission_xml.elements.quits import AgentQuitFromTimeUp
from blockstep.mission_xml.elements.rewards import RewardForSendingCommand
from blockstep.mission_xml.problems import MissionError
from blockstep.mission_xml.reader import parse_mission

ABSOLUTE = "<AbsoluteMovementCommands/>"
ONCE_PER_BLOCK = """<RewardForTouchingBlockType>
    <Block type="grass" reward="1" behaviour="oncePerBlock"/></RewardForTouchingBlockType>"""


def create_summon_command(name, count, x=0.5, z=8.5):
    return f'chat /summon item {x} 4 {z} {{Item:{{id:"{name}",Count:{count}}}}}'


def get_stack_sizes(game):
    return sorted(entity["quantity"] for entity in get_other_entities(game))


def create_batch(xml, env_count=1):
    """Return a batch, and a function that steps it by one tick."""
    batch = SimulationBatch(parse_mission(xml), env_count)
    batch.request_reset(np.arange(env_count), np.arange(env_count))
    scripts = create_script_table([[]])
    actions = np.zeros(env_count, np.int64)
    return batch, lambda: step_batch(batch.worlds, scripts, actions, 1, False)


def test_once_per_block_rewards_each_of_many_blocks_once():
    game = create_game(ABSOLUTE + ONCE_PER_BLOCK, position=(1, 4, 1))
    teleport_commands = [
        f"tp {2 * x + 1} 4 {2 * z + 1}" for x in range(50) for z in range(50)
    ]  # each touches 4 blocks
    assert sum(run_commands(game, command) for command in teleport_commands) == 10_000
    assert sum(run_commands(game, command) for command in teleport_commands) == 0


def test_once_per_block_distinguishes_distant_blocks():
    game = create_game(ABSOLUTE + ONCE_PER_BLOCK)
    assert run_commands(game) == 1
    assert run_commands(game, f"tp {2**20 + 0.5} 4 0.5") == run_commands(game, f"tp 0.5 4 {2**20 + 0.5}") == 1


def test_once_per_block_raises_past_its_limit_and_is_cleared_by_reset(tmp_path):
    (path := tmp_path / "mission.xml").write_text(create_flat_xml(DISCRETE + ONCE_PER_BLOCK))
    envs = gymnasium.make_vec("blockstep/Mission-v0", 2, xml=path)
    actions = np.zeros(2, np.int64)
    for _ in range(2):
        envs.reset(seed=0)
        assert envs.step(actions)[1].tolist() == [2, 2]
        batch = envs.unwrapped._simulation
        batch.agents["visit_count"][1] = limits.MAX_VISITED_BLOCKS
        with pytest.raises(UsageError, match="limit of 1,000,000 blocks rewarded with oncePerBlock"):
            envs.step(actions)


def test_drawn_item_persists_after_hundreds_of_drops():
    handlers = ABSOLUTE + NEARBY + "<InventoryCommands/>"
    game = create_game(handlers, draw_item("diamond", 0, 4, -8), inventory=[("dirt", 64)] * 5, yaw=180)
    for index in range(320):
        slot = index // 64 + 1
        run_commands(game, f"tp {index % 18 * 2} 4 {index // 18 * 2}", f"hotbar.{slot} 1", f"hotbar.{slot} 0")
        run_commands(game, "discardCurrentItem")
    assert len(get_other_entities(game)) > 256
    assert sum(entity["quantity"] for entity in get_other_entities(game) if entity["name"] == "dirt") == 320
    run_commands(game, "tp 0.5 4 -7.5")
    assert count_inventory_items(game)["diamond"] == 1


def test_every_mob_drops_loot_when_hundreds_die_at_once():
    game = create_game(
        CHAT + NEARBY, *(draw_mob("Chicken", x * 2 + 4, 4, z * 2) for x in range(18) for z in range(18))
    )
    run_commands(game, "chat /kill @e[type=chicken]")
    assert [entity["name"] for entity in get_other_entities(game)] == ["chicken"] * 324
    assert game.render_frame(16, 16).shape == (16, 16, 3)


def test_summoning_raises_past_the_entity_limit():
    game = create_game(CHAT)
    for _ in range(limits.MAX_LIVE_ENTITIES - 1):
        add_entity(game._batch.worlds, 0, get_entity_template("Pig"))
    game.run_command("chat /summon pig 5 4 5")
    with pytest.raises(UsageError, match="limit of 50,000 mobs and dropped stacks"):
        game.run_command("chat /summon pig 5 4 5")


def test_mission_without_entities_or_visits_allocates_no_heap_memory():
    batch, tick = create_batch(create_flat_xml(CONTINUOUS), 3)
    tick()
    assert not batch.worlds["pointers"]["entities"].any()
    assert not batch.worlds["pointers"]["block_entities"].any()
    assert not batch.agents["pointers"]["visits"].any()


@pytest.mark.parametrize(
    ("draw_objects", "expected"),
    [
        ([draw_item("apple", 0, 4, 6)] * 5, [5]),
        ([draw_item("apple", 0, 4, 6)] * 200, [8, 64, 64, 64]),
        ([draw_item("egg", 0, 4, 6)] * 20, [4, 16]),
        ([draw_item("iron_sword", 0, 4, 6)] * 2, [1, 1]),
        ([draw_item("apple", 0, 4, 6), draw_item("bread", 0, 4, 6)], [1, 1]),
        ([draw_item("wool", 0, 4, 6, f'colour="{colour}"') for colour in ("RED", "BLUE", "RED")], [1, 2]),
        ([draw_item("apple", 0, 4, 6), draw_item("apple", 1, 4, 6)], [1, 1]),
        ([draw_block("stone", 0, 5, 6), draw_item("apple", 0, 4, 6), draw_item("apple", 0, 6, 6)], [1, 1]),
    ],
)
def test_equal_drops_merge_up_to_the_stack_size(draw_objects, expected):
    game = create_game(NEARBY, *draw_objects)
    run_commands(game, ticks=30)
    assert get_stack_sizes(game) == expected


@pytest.mark.parametrize(
    ("counts", "distance", "expected"),
    [((40, 24), 0.7, [64]), ((40, 25), 0, [25, 40]), ((1, 1), 0.8, [1, 1])],
)
def test_stacks_merge_only_entirely_and_across_block_boundaries(counts, distance, expected):
    game = create_game(CHAT + NEARBY)
    run_commands(
        game,
        create_summon_command("dirt", counts[0]),
        create_summon_command("dirt", counts[1], x=0.5 + distance),
        ticks=30,
    )
    assert get_stack_sizes(game) == expected


def test_drops_of_broken_blocks_merge():
    inventory = [("iron_sword", 1)] * 36  # full, so that a discrete attack leaves the drop on the ground
    shaft = draw_cuboid("stone", -1, 3, -1, 1, 8, 1), draw_cuboid("sand", 0, 4, 0, 0, 8, 0)
    game = create_game(DISCRETE + NEARBY, *shaft, position=(0.5, 9, 0.5), pitch=90, inventory=inventory)
    for _ in range(5):
        run_commands(game, "attack 1", ticks=10)
    run_commands(game, ticks=25)
    assert sum(get_stack_sizes(game)) == 5 > len(get_other_entities(game))


def test_drops_despawn_after_five_minutes_and_merging_keeps_the_lower_age():
    game = create_game(CHAT + NEARBY, draw_item("apple", 0, 4, 8), draw_item("diamond", 5, 4, 8))
    run_commands(game, ticks=2999)
    run_commands(game, create_summon_command("apple", 1), ticks=2999)
    assert get_stack_sizes(game) == [1, 2]
    run_commands(game)
    assert get_stack_sizes(game) == [2]
    run_commands(game, ticks=3000)
    assert get_stack_sizes(game) == []


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (create_flat_xml("", '<DrawEntity type="Pig" x="3" y="4" z="3" yVel="11"/>'), "10 blocks per tick"),
        *(
            (
                create_flat_xml(
                    "", f'<DrawContainer type="{name}" x="3" y="4" z="3">{objects}</DrawContainer>'
                ),
                f"has {slot_count} slots",
            )
            for name, slot_count in (("chest", 27), ("hopper", 5))
            for objects in ['<Object type="apple"/>' * (slot_count + 1)]
        ),
        (
            create_flat_xml(
                "", start='<EnderBoxInventory><InventoryItem slot="27" type="apple"/></EnderBoxInventory>'
            ),
            "slots 0 to 26",
        ),
        (
            create_flat_xml(
                "<RewardForSendingMatchingChatMessage>"
                + '<ChatMatch regex="a" description="a" reward="1"/>' * 8193
                + "</RewardForSendingMatchingChatMessage>"
            ),
            "8,192 ChatMatch",
        ),
    ],
    ids=["velocity", "chest", "hopper", "ender chest", "chat patterns"],
)
def test_mission_file_past_a_fixed_capacity_is_unsupported(xml, message):
    report = check_source(xml)
    assert report.engine_support == "unsupported" and message in report.problems[0].message


@pytest.mark.parametrize(
    ("handlers", "message"),
    [
        ([RewardForSendingCommand(reward=1, dimension=index) for index in range(17)], "16 reward dimensions"),
        ([AgentQuitFromTimeUp(time_limit_ms=50)] * 13, "12 quit handlers"),
    ],
)
def test_typed_mission_with_too_many_handlers_is_rejected(handlers, message):
    mission = parse_mission(create_flat_xml(""))
    Game(replace(mission, agents=(replace(mission.agent, handlers=tuple(handlers[1:])),)), 0).tick()
    with pytest.raises(MissionError, match=message):
        Game(replace(mission, agents=(replace(mission.agent, handlers=tuple(handlers)),)), 0)


def draw_spaced_mobs(count):
    return [draw_mob("Pig", 2 * (index % 64) + 4.5, 4, 2 * (index // 64) + 0.5) for index in range(count)]


def draw_enclosed_mobs(count):
    walls = [draw_cuboid("stone", 4, 4, 4, 8, 6, 8), draw_cuboid("air", 5, 4, 5, 7, 6, 7)]
    positions = np.random.default_rng(0).uniform(5.5, 7.5, (count, 2))
    return walls + [draw_mob("Pig", x, 4, z) for x, z in positions]


def draw_coincident_items(count):
    return [draw_item("apple", 5, 4, 5)] * count


@pytest.mark.parametrize("draw_entities", [draw_spaced_mobs, draw_enclosed_mobs, draw_coincident_items])
def test_time_per_tick_is_linear_in_the_entity_count(draw_entities):
    def measure_seconds_per_entity(entity_count, env_count):
        _, tick = create_batch(create_flat_xml("", *draw_entities(entity_count)), env_count)
        tick()
        start_time = time.process_time()
        for _ in range(26):
            tick()
        return (time.process_time() - start_time) / (entity_count * env_count)

    assert measure_seconds_per_entity(4000, 1) < 4 * measure_seconds_per_entity(250, 16)


def test_overlapping_mobs_push_apart_when_the_spatial_hash_is_used():
    pair = draw_mob("Pig", -9.1, 4, -9.1), draw_mob("Pig", -8.9, 4, -8.9)
    batch, tick = create_batch(create_flat_xml("", *pair, *draw_spaced_mobs(300)))
    for _ in range(15):
        tick()
    first, second = batch.get_entities(0)[:2]
    assert second["x"] - first["x"] >= 0.9


def test_signal_interrupts_a_long_batch_step():
    batch, tick = create_batch(create_flat_xml("", *draw_spaced_mobs(2000)), 200)

    def raise_timeout(*_):
        raise TimeoutError

    previous_handler = signal.signal(signal.SIGVTALRM, raise_timeout)
    try:
        create_batch(create_flat_xml(""))[1]()  # loads the kernel
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
        with pytest.raises(TimeoutError):
            tick()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
    assert batch.worlds["tick_count"][[0, -1]].tolist() == [1, 0]
