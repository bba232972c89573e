"""The movement statistics, including DistanceTravelled."""

import pytest
from support.games import HUMAN_LEVEL, create_game, draw_block, run_commands
from support.missions import draw_cuboid


def get_nonzero_distances(game):
    return {kind: distance for kind, distance in game.get_distances().items() if distance}


@pytest.mark.parametrize("floor", ["stone", "slime"])
def test_fall_is_counted_on_landing(floor):
    game = create_game(HUMAN_LEVEL, draw_block(floor, 0, 3, 0), position=(0.5, 9, 0.5))
    run_commands(game, ticks=5)
    assert game.get_stats()["DistanceTravelled"] == 0
    run_commands(game, ticks=10)
    # Minecraft omits the last, partial tick of the 5 blocks.
    assert get_nonzero_distances(game) == {"fall": game.get_stats()["DistanceTravelled"]}
    assert 420 < game.get_stats()["DistanceTravelled"] <= 500


@pytest.mark.parametrize(("height", "mode"), [(1.9, "Survival"), (5, "Creative")])
def test_short_or_creative_fall_is_not_counted(height, mode):
    game = create_game(HUMAN_LEVEL, position=(0.5, 4 + height, 0.5), mode=mode)
    run_commands(game, ticks=20)
    assert game.pose.y == 4 and get_nonzero_distances(game) == {}


@pytest.mark.parametrize(
    ("commands", "draw_objects", "kind", "counts_as_travelled"),
    [
        ([], [], "walk", True),
        (["sprint 1"], [], "sprint", False),
        (["sneak 1"], [], "crouch", False),
        ([], [draw_cuboid("water", -2, 4, -2, 2, 4, 9)], "swim", True),
        ([], [draw_cuboid("water", -2, 4, -2, 2, 6, 9)], "dive", True),
    ],
)
def test_each_kind_of_movement_has_its_own_counter(commands, draw_objects, kind, counts_as_travelled):
    game = create_game(HUMAN_LEVEL, *draw_objects)
    run_commands(game, "forward 1", *commands, ticks=20)
    assert get_nonzero_distances(game) == {kind: pytest.approx(100 * (game.pose.z - 0.5), abs=10)}
    assert game.get_stats()["DistanceTravelled"] == game.get_distances()[kind] * counts_as_travelled
