"""The dungeon's layouts and rules."""

import random

import numpy as np
import pytest

from blockstep.engine.grid.dungeon_layout import BONUS, DANGER, GOAL, LAVA, SAND, START, WALL
from blockstep.errors import UsageError
from blockstep.tasks.registry import find_task

ACTION_OFFSETS = ((0, -1), (0, 1), (-1, 0), (1, 0))  # (dx, dz)
REWARDS = {BONUS: 19, DANGER: -101, GOAL: 999, LAVA: -10_001}


def create_dungeon(**options):
    return find_task("dungeon", options)


def test_default_layout_matches_the_original():
    floor, enemies = create_dungeon().generate_layout(0)
    assert floor.shape == (27, 27)
    assert len(enemies) == 7
    assert (floor == BONUS).sum() == 10
    assert (floor[2, 5], floor[25, 25]) == (START, GOAL)
    assert all((floor[z : z + 3, x : x + 3] == DANGER).all() for x, z in enemies)


@pytest.mark.parametrize(
    "options", [{}, {"size": "5"}, {"size": "40x20"}, {"size": "10", "enemies": 3, "lava": 25, "walls": 8}]
)
def test_every_layout_is_solvable_within_the_move_limit(options):
    task = create_dungeon(**options)
    assert all(0 < task.compute_shortest_path_length(seed) <= task.config.max_moves for seed in range(300))


def test_episodes_follow_the_rules():
    task = create_dungeon(size="9x8", lava=3, walls=2)
    env = task.single_env()
    final_blocks = set()
    for seed in range(60):
        floor = task.generate_layout(seed).floor
        distances = task.compute_goal_distances(seed)
        rng = random.Random(seed)
        observation, info = env.reset(seed=seed)
        x, z = 5, 2
        views = [[SAND] * 9] * 4
        for move in range(1, 52):
            views.append(floor[z - 1 : z + 2, x - 1 : x + 2].ravel().tolist())
            assert (observation.reshape(5, 9, 8) == np.eye(8)[[views[-1], *views[-5:-1]]]).all()
            assert info["action_mask"].tolist() == [
                floor[z + dz, x + dx] != WALL for dx, dz in ACTION_OFFSETS
            ]
            is_optimal = [distances[z + dz, x + dx] == distances[z, x] - 1 for dx, dz in ACTION_OFFSETS]
            action = rng.randrange(4) if seed % 3 else is_optimal.index(True)
            if info["action_mask"][action]:
                dx, dz = ACTION_OFFSETS[action]
                x, z = x + dx, z + dz
            observation, reward, terminated, truncated, info = env.step(action)
            block = floor[z, x]
            assert (reward, terminated) == (REWARDS.get(block, -1), block in (DANGER, GOAL, LAVA))
            assert (info["success"], truncated) == (block == GOAL, move == 51 and not terminated)
            floor[z, x] = SAND if block == BONUS else block
            if terminated:
                break
        final_blocks.add(block)
    assert final_blocks >= {SAND, DANGER, GOAL, LAVA}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"size": "4"}, "from 5 to 2000"), ({"size": "big"}, "not a size"), ({"enemies": 99}, "Request fewer")],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(UsageError, match=message):
        create_dungeon(**options)
