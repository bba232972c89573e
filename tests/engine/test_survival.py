"""Health, hunger, interaction with blocks, the inventory, and mobs."""

import math

import pytest
from support.games import (
    CHAT,
    CONTINUOUS,
    DISCRETE,
    HUMAN_LEVEL,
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
from support.missions import draw_cuboid

GRID_AHEAD = create_grid_handler((0, 5, 2), (0, 5, 2))
NIGHT = "<Time><StartTime>18000</StartTime></Time>"
INVENTORY = "<InventoryCommands/>"


def get_health(game):
    return game.get_stats()["Life"]


@pytest.mark.parametrize(
    ("height", "landing_block", "damage"), [(3, "air", 0), (4, "air", 1), (10, "air", 7), (30, "water", 0)]
)
def test_fall_damage(height, landing_block, damage):
    game = create_game("", draw_cuboid(landing_block, 0, 4, 0, 0, 6, 0), position=(0.5, 4 + height, 0.5))
    run_commands(game, ticks=80)
    assert game.pose.y == 4 and game.get_stats()["DamageTaken"] == 10 * damage


@pytest.mark.parametrize(
    ("draw_objects", "ticks"),
    [
        (draw_block("lava", 0, 4, 0), 5),
        (draw_block("stone", 0, 5, 0), 23),
        (draw_cuboid("air", 0, 0, 0, 0, 3, 0), 52),
    ],
)
def test_lava_walls_and_the_void_kill(draw_objects, ticks):
    game = create_game("", draw_objects)
    run_commands(game, ticks=100)
    assert game.ending.status == "PLAYER_DIED" and game.ticks == pytest.approx(ticks, abs=2)


def test_creative_player_takes_no_damage():
    game = create_game("", draw_block("lava", 0, 4, 0), mode="Creative")
    run_commands(game, ticks=50)
    assert get_health(game) == 20


def test_air_runs_out_under_water():
    game = create_game("<ObservationFromDamage/>", draw_cuboid("water", 0, 4, 0, 0, 8, 0))
    run_commands(game, ticks=318)
    assert get_health(game) == 20 and game.get_stats()["Air"] == -19
    run_commands(game)
    assert get_health(game) == 18 and game.observe()["damage_source"]["damage_type"] == "drown"


def test_fire_keeps_burning_until_extinguished_by_water():
    def measure_fire_damage(next_block):
        game = create_game(DISCRETE, draw_block("fire", 0, 4, 0), draw_block(next_block, 0, 4, 1))
        run_commands(game, "move 1", ticks=200)
        return game.get_stats()["DamageTaken"] // 10

    assert (measure_fire_damage("air"), measure_fire_damage("water")) == (8, 1)


def test_sprinting_lowers_food_and_eating_restores_it():
    game = create_game(HUMAN_LEVEL, inventory=[("bread", 2)])
    run_commands(game, "forward 1", "sprint 1", "jump 1", ticks=6000)
    food_before_eating = game.get_stats()["Food"]
    run_commands(game, "forward 0", "jump 0", "use 1", ticks=34)
    assert (
        food_before_eating < 15
        and game.get_stats()["Food"] in (food_before_eating + 4, food_before_eating + 5)
        and count_inventory_items(game) == {"bread": 1}
    )


def test_food_level_determines_regeneration_and_starvation():
    def measure_health(food):
        start = f'<StartingHealth health="10"/><StartingFood food="{food}" foodSaturation="0"/>'
        game = create_game("", start=start)
        run_commands(game, ticks=160)
        return get_health(game)

    assert [measure_health(food) for food in (40_000, 20, 10, 0)] == [12, 12, 10, 8]


@pytest.mark.parametrize(
    ("target", "tool", "ticks", "drop"),
    [
        ("log", "stick", 60, "log"),
        ("log", "iron_axe", 10, "log"),
        ("stone", "wooden_pickaxe", 23, "cobblestone"),
        ("stone", "stick", 150, None),
        ("diamond_ore", "stone_pickaxe", 75, None),
        ("diamond_ore", "iron_pickaxe", 15, "diamond"),
    ],
)
def test_dig_time_and_drop_match_minecraft(target, tool, ticks, drop):
    game = create_game(CONTINUOUS + GRID_AHEAD, draw_block(target, 0, 5, 2), inventory=[tool])
    run_commands(game, "attack 1", ticks=ticks - 1)
    assert game.observe()["grid"] == [target]
    run_commands(game)
    assert game.observe()["grid"] == ["air"]
    run_commands(game, "move 0.5", ticks=30)
    assert count_inventory_items(game).keys() - {tool} == {drop} - {None}


def test_releasing_attack_resets_dig_progress():
    game = create_game(CONTINUOUS + GRID_AHEAD, draw_block("log", 0, 5, 2), inventory=["iron_axe"])
    for _ in range(3):
        run_commands(game, "attack 1", ticks=9)
        run_commands(game, "attack 0")
    assert game.observe()["grid"] == ["log"]


@pytest.mark.parametrize(
    ("mode", "expected"), [("Creative", "air"), ("Survival", "bedrock"), ("Adventure", "bedrock")]
)
def test_only_a_creative_player_breaks_bedrock(mode, expected):
    game = create_game(CONTINUOUS + GRID_AHEAD, draw_block("bedrock", 0, 5, 2), mode=mode)
    run_commands(game, "attack 1", ticks=500)
    assert game.observe()["grid"] == [expected]


def test_tool_breaks_when_its_durability_is_used_up():
    game = create_game(
        CONTINUOUS + CHAT, inventory=["golden_axe"], start="<BreakSpeedMultiplier>99</BreakSpeedMultiplier>"
    )
    for _ in range(33):
        assert count_inventory_items(game).get("golden_axe")
        run_commands(game, "chat /setblock 0 5 2 log", "attack 1", ticks=6)
        run_commands(game, "attack 0")
    assert "golden_axe" not in count_inventory_items(game)


def test_discrete_attack_collects_the_block_and_use_places_it():
    game = create_game(DISCRETE + create_grid_handler((0, 3, 2), (0, 3, 2)), pitch=45)
    run_commands(game, "attack")
    assert count_inventory_items(game) == {"dirt": 1} and game.observe()["grid"] == ["air"]
    run_commands(game, "use")
    assert count_inventory_items(game) == {} and game.observe()["grid"] == ["dirt"]


def test_jumpuse_builds_a_pillar_where_use_cannot():
    game = create_game(DISCRETE, inventory=[("stone", 3)], pitch=90)
    for command in ("use", "jumpuse", "jumpuse"):
        run_commands(game, command, ticks=3)
    assert game.pose.y == 6 and count_inventory_items(game) == {"stone": 1}


def test_held_use_key_places_a_block_every_four_ticks():
    game = create_game(
        CONTINUOUS + create_grid_handler((0, 5, 1), (0, 5, 3)),
        draw_block("log", 0, 5, 4),
        inventory=[("stone", 9)],
    )
    run_commands(game, "use 1", ticks=5)
    assert game.observe()["grid"] == ["air", "stone", "stone"]


def test_place_takes_from_any_slot():
    game = create_game(
        "<PlaceCommands/>" + GRID_AHEAD, draw_block("log", 0, 5, 3), inventory=["stick", "dirt"]
    )
    assert not game.run_command("place stone")
    run_commands(game, "place dirt")
    assert game.observe()["grid"] == ["dirt"] and count_inventory_items(game) == {"stick": 1}


def test_sand_falls_when_its_support_is_removed():
    game = create_game(
        DISCRETE + create_grid_handler((0, 5, 2), (0, 7, 2)),
        draw_block("log", 0, 5, 2),
        draw_cuboid("sand", 0, 6, 2, 0, 7, 2),
    )
    run_commands(game, "attack")
    assert game.observe()["grid"] == ["sand", "sand", "air"]


@pytest.mark.parametrize(
    ("door", "lever", "should_open"),
    [("wooden_door", "air", True), ("iron_door", "air", False), ("iron_door", "lever", True)],
)
def test_doors_open_by_hand_or_by_lever(door, lever, should_open):
    door_halves = [
        f'<DrawBlock type="{door}" variant="{half}" x="0" y="{y}" z="2"/>'
        for y, half in ((4, "lower"), (5, "upper"))
    ]
    game = create_game(CONTINUOUS, *door_halves, draw_block(lever, 0, 5, 1), pitch=5)
    run_commands(game, "use 1", "use 0", "move 1", ticks=30)
    assert (game.pose.z > 3) == should_open


def test_swapping_combining_and_selecting():
    game = create_game(INVENTORY, inventory=[("dirt", 60), ("dirt", 10), "bow"])
    run_commands(game, "combineInventoryItems 0 1", "swapInventoryItems 2 20", "hotbar.2 1", "hotbar.2 0")
    stacks = game.get_inventory()
    assert [(stacks[slot].type, stacks[slot].quantity) for slot in (0, 1, 2, 20)] == [
        *(("dirt", 64), ("dirt", 6), ("air", 0), ("bow", 1))
    ]
    assert game.selected_slot == 1 and not game.run_command("swapInventoryItems 1")


def test_chest_in_reach_is_observed_and_can_be_emptied():
    chest = (
        '<DrawContainer type="chest" x="0" y="5" z="2"><Object type="apple" quantity="3"/></DrawContainer>'
    )
    reward_handler = '<RewardForCollectingItem><Item type="apple" reward="1"/></RewardForCollectingItem>'
    game = create_game(
        DISCRETE + INVENTORY + reward_handler + '<ObservationFromFullInventory flat="false"/>', chest
    )
    assert game.observe()["inventory"] == [{"type": "apple", "index": 0, "quantity": 3, "inventory": "chest"}]
    assert run_commands(game, "swapInventoryItems inventory:4 chest:0", "turn 1") == 3
    assert count_inventory_items(game) == {"apple": 3} and not game.run_command(
        "swapInventoryItems 4 chest:0"
    )


def test_equip_command_and_inventory_keys():
    game = create_game(
        HUMAN_LEVEL + "<EquipCommands/><ObservationFromEquippedItem/>", inventory=[("dirt", 2), "iron_axe"]
    )
    run_commands(game, "drop 1", "drop 0")
    run_commands(game, "swapHands 1", "swapHands 0")
    run_commands(game, "equip iron_axe")
    equipped = game.observe()["equipped_items"]
    assert (equipped["mainhand"]["type"], equipped["mainhand"]["maxDamage"]) == ("iron_axe", 250)
    assert (equipped["offhand"]["type"], equipped["offhand"]["quantity"], equipped["head"]) == ("dirt", 1, {})


def test_thrown_item_lands_ahead_and_can_be_picked_up():
    game = create_game(INVENTORY + CONTINUOUS + NEARBY, inventory=["apple"])
    run_commands(game, "discardCurrentItem", ticks=30)
    (apple,) = get_other_entities(game)
    assert apple["y"] == 4 and apple["z"] > 2.5 and count_inventory_items(game) == {}
    run_commands(game, "move 1", ticks=25)
    assert count_inventory_items(game) == {"apple": 1} and get_other_entities(game) == []


def test_drop_is_not_collected_into_a_full_inventory_and_despawns():
    game = create_game(NEARBY, draw_item("apple", 0, 4, 0), inventory=["bow"] * 36)
    run_commands(game, ticks=5990)
    assert len(get_other_entities(game)) == 1
    run_commands(game, ticks=10)
    assert get_other_entities(game) == [] and count_inventory_items(game) == {"bow": 36}


def test_crafting_from_logs_to_a_pickaxe():
    game = create_game("<SimpleCraftCommands/>", inventory=[("log", 2)])
    run_commands(game, "craft wooden_pickaxe", "craft nonsense", "craft planks birch")
    assert count_inventory_items(game) == {"log": 2}
    run_commands(game, "craft planks", "craft planks oak", "craft stick", "craft wooden_pickaxe")
    assert count_inventory_items(game) == {"planks": 3, "stick": 2, "wooden_pickaxe": 1}


@pytest.mark.parametrize(("fuel", "cooked_count"), [("coal", 8), (("planks", 3), 4), ("stick", 0)])
def test_smelting_consumes_fuel_and_keeps_the_remaining_burn_time(fuel, cooked_count):
    game = create_game("<SimpleCraftCommands/>", inventory=[fuel, ("beef", 9)])
    run_commands(game, *["craft cooked_beef"] * 9)
    assert count_inventory_items(game)["beef"] == 9 - cooked_count
    assert len(count_inventory_items(game)) == 2


def test_zombie_chases_up_a_step_and_kills_the_player():
    game = create_game(
        "",
        draw_cuboid("stone", -9, 4, -9, 9, 4, 3),
        draw_mob("Zombie", 0.5, 4, 12),
        position=(0.5, 5, 0.5),
        conditions=NIGHT,
    )
    while get_health(game) == 20 and game.ticks < 200:
        run_commands(game)
    assert get_health(game) == 17 and 80 < game.ticks < 130
    run_commands(game, ticks=3000)
    assert game.ending.status == "PLAYER_DIED"


@pytest.mark.parametrize(
    "barrier",
    [
        draw_cuboid("stone", -7, 4, 5, 9, 5, 5),
        draw_cuboid("fence", -7, 4, 5, 9, 4, 5),
        draw_cuboid("lava", -7, 3, 5, 9, 3, 6),
    ],
)
def test_zombie_finds_a_path_around_a_barrier(barrier):
    game = create_game(NEARBY, barrier, draw_mob("Zombie", 0.5, 4, 9.5), conditions=NIGHT)
    while get_health(game) == 20 and game.ticks < 500:
        run_commands(game)
    assert 150 < game.ticks < 400 and get_other_entities(game)[0]["life"] == 20


@pytest.mark.parametrize(
    ("difficulty", "armour", "expected"), [("hard", "air", 15.5), ("normal", "iron_chestplate", 17.54)]
)
def test_difficulty_and_armour_scale_melee_damage(difficulty, armour, expected):
    game = create_game(CHAT, conditions=NIGHT)
    equip_command = f"chat /replaceitem entity @p slot.armor.chest {armour}"
    run_commands(game, f"chat /difficulty {difficulty}", equip_command, "chat /summon zombie ~ ~ ~1")
    assert get_health(game) == pytest.approx(expected)


@pytest.mark.parametrize(("conditions", "should_survive"), [(NIGHT, True), ("", False)])
def test_zombies_burn_by_day(conditions, should_survive):
    game = create_game(NEARBY, draw_mob("Zombie", 0.5, 4, 9), conditions=conditions, mode="Creative")
    run_commands(game, ticks=600)
    assert any(entity["name"] == "Zombie" for entity in get_other_entities(game)) == should_survive


def test_animals_wander_deterministically_and_avoid_lava():
    def simulate_pig_position(seed):
        island = draw_cuboid("lava", -20, 3, 2, 20, 3, 40), draw_cuboid("grass", -3, 3, 10, 3, 3, 16)
        game = create_game(NEARBY, *island, draw_mob("Pig", 0.5, 4, 13.5), seed=seed)
        run_commands(game, ticks=1500)
        (pig,) = get_other_entities(game)
        assert pig["life"] == 10
        return pig["x"], pig["z"]

    assert simulate_pig_position(1) == simulate_pig_position(1) != simulate_pig_position(2)
    assert math.dist(simulate_pig_position(1), (0.5, 13.5)) > 0.5


def test_uncharged_attacks_are_weak_and_a_kill_drops_loot():
    game = create_game(CONTINUOUS + CHAT + NEARBY, inventory=["diamond_sword"], pitch=25)
    run_commands(game, "chat /summon cow 0 4 2 {NoAI:1b}", "attack 1")
    run_commands(game, "attack 1", ticks=15)
    assert get_other_entities(game)[0]["life"] == 3
    run_commands(game, "attack 1")
    assert game.get_stats()["MobsKilled"] == 1 and [
        entity["name"] for entity in get_other_entities(game)
    ] == ["beef"]
