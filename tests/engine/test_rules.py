"""The reward and quit handlers."""

import weakref

import pytest
from support.games import (
    CHAT,
    CONTINUOUS,
    DISCRETE,
    create_game,
    draw_block,
    draw_item,
    draw_mob,
    run_commands,
)
from support.missions import draw_cuboid

GOLD_PATH = draw_cuboid("gold_block", 0, 3, 1, 0, 3, 2)
COMMAND_COST = '<RewardForSendingCommand reward="-1"/>'
ITEM_HANDLERS = DISCRETE + CHAT + "<InventoryCommands/><SimpleCraftCommands/>"


def create_touch_reward(attributes):
    return f'<RewardForTouchingBlockType><Block reward="1" {attributes}/></RewardForTouchingBlockType>'


def create_touch_quit(attributes):
    return f"<AgentQuitFromTouchingBlockType><Block {attributes}/></AgentQuitFromTouchingBlockType>"


@pytest.mark.parametrize(
    ("behaviour", "expected"),
    [
        ('behaviour="onceOnly"', [1, 0, 0, 0]),
        ("", [1, 1, 0, 0]),
        ('behaviour="constant"', [1, 1, 1, 1]),
        ('behaviour="oncePerTimeSpan" cooldownInMs="100"', [1, 0, 0, 1]),
    ],
)
def test_touch_behaviours(behaviour, expected):
    game = create_game(DISCRETE + create_touch_reward(f'type="gold_block" {behaviour}'), GOLD_PATH)
    assert [run_commands(game, f"move {direction}") for direction in (1, 1, -1, 1)] == expected


def test_blocked_move_touches_the_wall_and_the_block_under_it():
    game = create_game(
        DISCRETE + create_touch_reward('type="gold_block"'), draw_cuboid("gold_block", 0, 3, 1, 0, 5, 1)
    )
    assert run_commands(game, "move 1") == 3


def test_blocked_move_can_end_the_mission():
    game = create_game(
        DISCRETE + create_touch_quit('type="gold_block" description="blocked"'),
        draw_block("gold_block", 0, 4, 1),
    )
    run_commands(game, "move 1")
    assert game.ending.description == "blocked" and game.pose.z == 0.5


@pytest.mark.parametrize(
    ("block_attributes", "spec", "expected"),
    [
        ('type="wool" colour="RED"', 'type="wool" colour="BLUE RED"', 1),
        ('type="wool" colour="RED"', 'type="wool" colour="BLUE"', 0),
        ('type="planks" variant="birch"', 'type="stone planks" variant="birch"', 1),
        ('type="planks"', 'type="planks" variant="birch"', 0),
        ('type="flowing_water"', 'type="water"', 1),
    ],
)
def test_block_spec_matches_type_colour_and_variant(block_attributes, spec, expected):
    game = create_game(
        DISCRETE + create_touch_reward(spec) + create_touch_quit(spec),
        f'<DrawBlock x="0" y="3" z="1" {block_attributes}/>',
    )
    assert run_commands(game, "move 1") == expected
    assert bool(game.ending) == expected


def test_last_step_and_end_rewards_are_reported_together_and_once():
    end_reward = '<RewardForMissionEnd><Reward description="GOAL" reward="50"/></RewardForMissionEnd>'
    goal_handlers = create_touch_reward('type="gold_block"') + create_touch_quit(
        'type="gold_block" description="goal"'
    )
    game = create_game(DISCRETE + COMMAND_COST + goal_handlers + end_reward, GOLD_PATH)
    assert game.run_command("move 1") and not game.run_command("move 1")
    game.tick()
    assert (game.ending.status, game.ending.description, game.ending.rewards) == ("ENDED", "goal", {0: 50})
    game.tick()
    assert game.pop_rewards() == {} and game.ticks == 2


def test_zero_reward_is_reported_on_the_next_tick():
    game = create_game(DISCRETE + '<RewardForSendingCommand reward="0" dimension="7"/>')
    game.run_command("move 1")
    assert game.pop_rewards() == {}
    game.tick()
    assert game.pop_rewards() == {7: 0}
    game.run_command("fly 1")
    game.tick()
    assert game.pop_rewards() == {}


@pytest.mark.parametrize(
    ("distribution", "expected"), [("Ada:0.25 Bob:0.75", 2), ("me:0.5", 4), ("Bob:1", 0)]
)
def test_distribution_scales_the_reward_by_the_agent_share(distribution, expected):
    assert (
        run_commands(
            create_game(DISCRETE + f'<RewardForSendingCommand reward="8" distribution="{distribution}"/>'),
            "move 1",
        )
        == expected
    )


@pytest.mark.parametrize(("oneshot", "expected"), [("true", [0, 5, 0]), ("false", [0, 5, 5])])
def test_reward_for_reaching_position(oneshot, expected):
    marker = f'<Marker x="0.5" y="4" z="3" tolerance="0.6" reward="5" oneshot="{oneshot}"/>'
    game = create_game(f"{DISCRETE}<RewardForReachingPosition>{marker}</RewardForReachingPosition>")
    assert [run_commands(game, "move 1") for _ in expected] == expected


def test_ending_description_lists_every_fired_handler():
    marker = '<Marker x="0.5" y="4" z="1.5" description="marker"/>'
    quit_handler = f"<AgentQuitFromReachingPosition>{marker}</AgentQuitFromReachingPosition>"
    game = create_game(
        DISCRETE + quit_handler + create_touch_quit('type="gold_block" description="gold"'), GOLD_PATH
    )
    run_commands(game, "move 1")
    assert game.ending.description == "marker;gold"


@pytest.mark.parametrize(
    ("density", "expected"),
    [("PER_TICK", [2, 2, 2]), ("PER_TICK_ACCUMULATED", [12, 14, 16]), ("MISSION_END", [0, 0, 16])],
)
def test_reward_for_time_taken(density, expected):
    handler = f'<RewardForTimeTaken initialReward="10" delta="2" density="{density}"/>'
    game = create_game(handler + '<AgentQuitFromTimeUp timeLimitMs="100"/>')
    assert [run_commands(game, ticks=0), run_commands(game), run_commands(game)] == expected
    assert game.ending


def test_server_time_limit_counts_50_ms_per_tick():
    end_reward = '<RewardForMissionEnd><Reward description="timeout" reward="-3"/></RewardForMissionEnd>'
    game = create_game(end_reward, server='<ServerQuitFromTimeUp timeLimitMs="10000" description="timeout"/>')
    run_commands(game, ticks=199)
    assert not game.ending
    assert run_commands(game) == -3 and game.ending.description == "timeout"


def test_death_ends_the_mission_with_reward_for_death():
    end_reward = (
        '<RewardForMissionEnd rewardForDeath="-9"><Reward description="x" reward="1"/></RewardForMissionEnd>'
    )
    game = create_game(CHAT + end_reward)
    assert run_commands(game, "chat /kill") == -9
    assert (game.ending.status, game.ending.description) == ("PLAYER_DIED", "MALMO_AGENT_DIED")


@pytest.mark.parametrize(
    ("commands", "description"), [(["move 1"] * 4, "total"), (["turn 1", "move 1", "look 1"], "rotation")]
)
def test_command_quotas(commands, description):
    quota = """<AgentQuitFromReachingCommandQuota total="4" description="total">
        <Quota commands="turn look" quota="2" description="rotation"/></AgentQuitFromReachingCommandQuota>"""
    game = create_game(DISCRETE + quota)
    for command in commands:
        assert not game.ending and not game.run_command("unknown")
        run_commands(game, command)
    assert game.ending.description == description


def test_quit_command():
    game = create_game('<MissionQuitCommands quitDescription="quit"/>' + COMMAND_COST)
    assert run_commands(game, "quit") == -1 and game.ending.description == "quit"


def test_maze_subgoals_lead_to_its_goal():
    blocks = "".join(
        f'<{role}Block type="{kind}" {extra}/>'
        for role, kind, extra in [
            *(
                ("Start", "emerald_block", 'fixedToEdge="true"'),
                ("End", "redstone_block", 'fixedToEdge="true"'),
            ),
            *(("Path", "stone", ""), ("Floor", "stone", ""), ("Gap", "stone", "")),
        ]
    )
    maze = f"""<MazeDecorator><Seed>random</Seed><AllowDiagonalMovement>false</AllowDiagonalMovement>
        <SizeAndPosition width="8" length="8" height="5" xOrigin="0" yOrigin="10" zOrigin="0"/>{blocks}
        <GapProbability>0</GapProbability><AddQuitProducer description="goal"/><AddNavigationObservations/>
        </MazeDecorator>"""
    game = create_game("<HumanLevelCommands/><CameraCommands/>", server=maze, seed=3)
    while not game.ending and game.ticks < 400:
        run_commands(game, f"camera 0 {game.observe().get('yawDelta', 0) * 180}", "forward 1")
    assert game.ending.description == "goal"


def test_collecting_rewards_each_item_in_reach_and_can_quit():
    reward_handler = '<RewardForCollectingItem><Item type="apple" reward="2"/></RewardForCollectingItem>'
    quit_handler = """<AgentQuitFromCollectingItem>
        <Item type="diamond" description="found"/></AgentQuitFromCollectingItem>"""
    draw_objects = (
        draw_item("apple", 1, 4, 2),
        draw_item("apple", -1, 4, 2),
        draw_item("apple", 2, 4, 2),
        draw_item("diamond", 0, 4, 3),
    )
    game = create_game(DISCRETE + reward_handler + quit_handler, *draw_objects)
    assert run_commands(game, "move 1") == 4 and not game.ending
    assert run_commands(game, "move 1") == 0 and game.ending.description == "found"


def test_item_spec_matches_colour():
    reward_handler = (
        '<RewardForCollectingItem><Item type="wool dye" colour="RED" reward="1"/></RewardForCollectingItem>'
    )
    draw_objects = [
        draw_item(kind, 0, 4, 2, f'colour="{colour}"')
        for kind in ("wool", "dye")
        for colour in ("RED", "LIME")
    ]
    assert run_commands(create_game(DISCRETE + reward_handler, *draw_objects), "move 1") == 2


def test_discarding_rewards_thrown_and_placed_items():
    handler = '<RewardForDiscardingItem><Item type="dirt" reward="3"/></RewardForDiscardingItem>'
    game = create_game(ITEM_HANDLERS + handler, inventory=[("dirt", 2)], pitch=45)
    assert [
        run_commands(game, "discardCurrentItem"),
        run_commands(game, "use"),
        run_commands(game, "discardCurrentItem"),
    ] == [3, 3, 0]


@pytest.mark.parametrize(
    ("mode", "minerl_handler", "expected"),
    [
        ('Sparse="true"', "", [0, 1, 0, 0, 1, 0]),
        ('Sparse="false"', "", [1, 1, 0, 0, 0, 0]),
        ('sparse="true"', "<PauseCommand/>", [0, 1, 0, 0, 0, 0]),
        ('sparse="false"', "<PauseCommand/>", [0, 1, 0, 0, 0, 1]),
        ('sparse="false" excludeLoops="false"', "<PauseCommand/>", [0, 0, 0, 0, 1, 1]),
    ],
)
def test_reward_for_possessing_item(mode, minerl_handler, expected):
    handler = (
        f'<RewardForPossessingItem {mode}><Item type="log" amount="2" reward="1"/></RewardForPossessingItem>'
    )
    game = create_game(ITEM_HANDLERS + handler + minerl_handler)
    commands = ["chat /give @p log"] * 2 + ["discardCurrentItem"] * 2 + ["chat /give @p log 2"] * 2
    assert [run_commands(game, command) for command in commands] == expected


def test_quit_from_possessing_item():
    game = create_game(
        ITEM_HANDLERS
        + '<AgentQuitFromPossessingItem><Item type="log" amount="3"/></AgentQuitFromPossessingItem>'
    )
    run_commands(game, "chat /give @p log 2", "discardCurrentItem", "chat /give @p log")
    assert not game.ending
    run_commands(game, "chat /give @p log")
    assert game.ending


def test_crafting_rewards_and_quits():
    reward_handler = """<RewardForCraftingItem Sparse="false">
        <Item type="planks" amount="3" reward="1"/></RewardForCraftingItem>"""
    quit_handler = (
        '<AgentQuitFromCraftingItem><Item type="stick" description="crafted"/></AgentQuitFromCraftingItem>'
    )
    game = create_game(ITEM_HANDLERS + reward_handler + quit_handler, inventory=["log"])
    assert run_commands(game, "chat /give @p stick", "craft planks") == 3 and not game.ending
    run_commands(game, "craft stick")
    assert game.ending.description == "crafted"


@pytest.mark.parametrize(("victim", "expected"), [("Cow", 14), ("Sheep", 0)])
def test_damage_is_rewarded_per_health_point(victim, expected):
    handler = '<RewardForDamagingEntity><Mob type="Cow Pig" reward="2"/></RewardForDamagingEntity>'
    game = create_game(
        CONTINUOUS + handler, draw_mob(victim, 0.5, 4, 2.5), inventory=["diamond_sword"], pitch=25
    )
    assert run_commands(game, "attack 1") == expected
    assert game.get_stats()["DamageDealt"] == 70


def test_matching_chat_message_is_rewarded():
    match = '<ChatMatch description="greeting" regex="hel+o.*" reward="4"/>'
    game = create_game(
        f"{CHAT}<RewardForSendingMatchingChatMessage>{match}</RewardForSendingMatchingChatMessage>"
    )
    assert [run_commands(game, "chat HELLO there"), run_commands(game, "chat oh hello")] == [4, 0]


def test_reward_for_distance_travelled_to_compass_target():
    handler = '<RewardForDistanceTraveledToCompassTarget rewardPerBlock="2" density="PER_TICK"/>'
    game = create_game("<AbsoluteMovementCommands/>" + handler, position=(0, 4, 0))
    assert [run_commands(game, ticks=0), run_commands(game, "tpx 5"), run_commands(game, "tpx 2")] == [
        0,
        -10,
        6,
    ]


def test_game_is_freed_without_the_cycle_collector():
    game = create_game(CHAT)
    game.render_frame(8, 8)
    reference = weakref.ref(game)
    del game
    assert reference() is None
