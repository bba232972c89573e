"""The slash commands that missions send by chat."""

import pytest
from support.games import (
    CHAT,
    NEARBY,
    count_inventory_items,
    create_game,
    create_grid_handler,
    draw_block,
    draw_item,
    draw_mob,
    get_other_entities,
    run_commands,
)


@pytest.mark.parametrize(
    ("command", "expected_row"),
    [
        ("setblock 1 5 0 minecraft:stone", "log stone air"),
        ("setblock ~2 ~1 ~ wool 14", "log air wool"),
        ("fill 2 5 0 0 5 0 glass", "glass glass glass"),
        ("fill 0 5 0 2 5 0 glass 0 keep", "log glass glass"),
        ("fill 0 5 0 2 5 0 glass 0 replace log", "glass air air"),
        ("fill 0 4 -1 2 6 1 glass 0 hollow", "glass air glass"),
        ("fill 0 5 0 999 5 999 glass", "log air air"),
        ("setblock 1 5 0 no_such_block", "log air air"),
    ],
)
def test_setblock_and_fill(command, expected_row):
    game = create_game(
        CHAT + create_grid_handler((0, 5, 0), (2, 5, 0)), draw_block("log", 0, 5, 0), mode="Creative"
    )
    run_commands(game, f"chat /{command}")
    assert game.observe()["grid"] == expected_row.split()


def test_no_ai_mobs_stay_still_until_their_ai_is_enabled():
    game = create_game(CHAT + NEARBY)
    for name in ("z0", "z1"):
        run_commands(
            game, f'chat /summon zombie 3 4 5.5 {{NoAI:1b,Silent:1b,Invulnerable:1b,CustomName:"{name}"}}'
        )
    run_commands(game, "chat /tp @e[name=z1] 0.5 4 1.5", ticks=600)
    assert [
        (entity["name"], entity["x"], entity["z"], entity["life"]) for entity in get_other_entities(game)
    ] == [*(("z0", 3.5, 5.5, 20), ("z1", 0.5, 1.5, 20))]
    assert game.get_stats()["Life"] == 20
    run_commands(game, "chat /entitydata @e[type=zombie] {NoAI:0b}")
    assert game.get_stats()["Life"] < 20


@pytest.mark.parametrize(
    ("command", "remaining"),
    [
        ("kill @e[type=!player]", []),
        ("kill @e[type=Pig]", ["apple", "Zombie"]),
        ("kill @e[type=item]", ["Pig", "Pig", "Zombie"]),
        ("kill @e[type=pig,c=1]", ["apple", "Pig", "Zombie"]),
        ("kill @e[rm=6,r=12]", ["apple", "Pig", "Zombie"]),
        ("difficulty peaceful", ["apple", "Pig", "Pig"]),
    ],
)
def test_target_selectors(command, remaining):
    draw_objects = (
        draw_item("apple", 3, 4, 0),
        draw_mob("Pig", 5, 4, 0),
        draw_mob("Pig", 9, 4, 0),
        draw_mob("Zombie", 20, 4, 0),
    )
    game = create_game(CHAT + NEARBY, *draw_objects)
    run_commands(game, "chat /gamerule doMobLoot false", f"chat /{command}")
    assert [entity["name"] for entity in get_other_entities(game)] == remaining and not game.ending


def test_summoned_items_are_collected_except_air():
    game = create_game(CHAT, draw_item("air", 0, 4, 0))
    run_commands(game, 'chat /summon item ~ ~ ~ {Item:{id:"minecraft:apple",Count:3b}}', "chat /give @p air")
    run_commands(game, "chat /summon item ~ ~ ~ {Item:{id:bread,Count:-99999}}")
    assert count_inventory_items(game) == {"apple": 3, "bread": 1}


def test_many_mobs_can_be_summoned():
    game = create_game(CHAT + NEARBY)
    run_commands(
        game, *(f"chat /summon pig {index % 20 + 2} 4 {index // 20} {{NoAI:1}}" for index in range(300))
    )
    assert len(get_other_entities(game)) == 300


def test_commands_change_the_player_and_the_world():
    game = create_game(CHAT, inventory=["bow"])
    run_commands(
        game, "chat /tp Ada 4 ~ ~-2 90 ~10", "chat /clear", "chat /give @p apple 3", "chat /time set night"
    )
    assert game.pose == (4.5, 4, -1.5, 90, 10) and count_inventory_items(game) == {"apple": 3}
    assert game.get_stats()["WorldTime"] == 13_001
    run_commands(
        game, "chat /gamemode 1", "chat /setblock ~ ~ ~ lava", "chat /gamerule doDaylightCycle false", ticks=9
    )
    assert (game.get_stats()["Life"], game.get_stats()["WorldTime"]) == (20, 13_001)


@pytest.mark.parametrize("seed", range(8))
def test_tp_to_a_random_entity_uses_one_entitys_position(seed):
    game = create_game(
        CHAT + "<ObservationFromFullStats/>", draw_mob("Pig", 9, 4, 9), draw_mob("Pig", -9, 4, -9), seed=seed
    )
    run_commands(game, "chat /tp @p @r[type=Pig]")
    observation = game.observe()
    assert abs(observation["XPos"]) > 8
    assert observation["ZPos"] == pytest.approx(observation["XPos"], abs=1)


def test_replaceitem_rejects_a_hotbar_slot_above_8():
    game = create_game(CHAT)
    run_commands(
        game,
        "chat /replaceitem entity @p slot.hotbar.8 apple",
        "chat /replaceitem entity @p slot.hotbar.9 dirt",
    )
    assert count_inventory_items(game) == {"apple": 1}
