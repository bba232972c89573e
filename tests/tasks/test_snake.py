"""Snake's rules and views, on the engine, on clients and in recordings."""

import json
from collections import deque
from contextlib import closing

import numpy as np
import pytest
from support.embedded_servers import get_server_port

from blockstep.bridge.clients import create_client
from blockstep.errors import UsageError
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.writer import write_mission
from blockstep.recordings.plots.floor_plan import BONUS_COLOUR
from blockstep.recordings.plots.images import create_live_minimap
from blockstep.recordings.plots.minimap import MAP_SIDE, TRAIL_COLOUR
from blockstep.recordings.plots.replay_frames import ReplayFrame
from blockstep.tasks.registry import find_task

NORTH, SOUTH, WEST, EAST = range(4)
ACTION_OFFSETS = ((-1, 0), (1, 0), (0, -1), (0, 1))  # (row, column)


def create_snake(**options):
    return find_task("snake", options)


def get_nonzero_cells(layer):
    return {tuple(cell) for cell in np.argwhere(layer).tolist()}


def get_neighbour(cell, action):
    row_offset, column_offset = ACTION_OFFSETS[action]
    return cell[0] + row_offset, cell[1] + column_offset


def compute_distance(first, second):
    return abs(first[0] - second[0]) + abs(first[1] - second[1])


def select_action(board, rng, epsilon=0.02):
    """Return an epsilon-greedy action that approaches the food and avoids obstacles, on the board view."""
    [head], [food], tail = map(get_nonzero_cells, board)
    free_cells = get_nonzero_cells(np.ones_like(board[0])) - tail

    def compute_cost(action):
        cell = get_neighbour(head, action)
        return cell not in free_cells, compute_distance(cell, food)

    return int(rng.integers(4)) if rng.random() < epsilon else min(range(4), key=compute_cost)


def generate_actions(seed, **options):
    """Return the actions of one episode of `select_action`."""
    env = create_snake(**options, view="board").single_env()
    rng = np.random.default_rng(seed)
    board, _ = env.reset(seed=seed)
    actions = []
    is_done = False
    while not is_done:
        actions.append(select_action(board, rng))
        board, _, terminated, truncated, _ = env.step(actions[-1])
        is_done = terminated or truncated
    return actions


def test_rules_and_both_views_match_a_reference_model():
    board_env, centred_env = (
        create_snake(size="6x5", view=view).single_env() for view in ("board", "centred")
    )
    interior = get_nonzero_cells(np.ones((5, 6)))
    border = {(z, x) for z in range(-1, 6) for x in range(-1, 7)} - interior
    crash_causes = set()
    for seed in range(150):
        board, _ = board_env.reset(seed=seed)
        centred_env.reset(seed=seed)
        body = deque(get_nonzero_cells(board[0]))
        for action in generate_actions(seed, size="6x5"):
            head = get_neighbour(body[0], action)
            has_eaten = head in get_nonzero_cells(board[1])
            is_reversal = len(body) > 1 and head == body[1]
            if not has_eaten:
                body.pop()
            causes = {"wall": head not in interior, "reversal": is_reversal, "tail": head in body}
            crash_cause = next((cause for cause, applies in causes.items() if applies), None)
            body.appendleft(head)

            board, reward, terminated, _, info = board_env.step(action)
            centred_view = centred_env.step(action)[0]
            assert reward == pytest.approx(-1 if crash_cause else 10 if has_eaten else -0.01)
            assert (terminated, info["score"]) == (bool(crash_cause), len(body) - 1)
            if crash_cause:
                crash_causes.add(crash_cause)
                break
            assert get_nonzero_cells(board[0]) == {head}
            assert get_nonzero_cells(board[2]) == set(body) - {head}
            [food] = get_nonzero_cells(board[1])
            assert food not in body
            first_segment = body[1] if len(body) > 1 else None
            expected_mask = [get_neighbour(head, direction) != first_segment for direction in range(4)]
            assert info["action_mask"].tolist() == expected_mask

            centred_layers = [
                {(z - 5 + head[0], x - 6 + head[1]) for z, x in get_nonzero_cells(layer)}
                for layer in centred_view
            ]
            moves_to_vacate = {cell: len(body) - index for index, cell in enumerate(body) if index}
            vacated = {
                cell for cell, moves in moves_to_vacate.items() if moves <= compute_distance(cell, head)
            }
            assert centred_layers == [border | (moves_to_vacate.keys() - vacated), {food}, vacated]
    assert crash_causes == {"wall", "reversal", "tail"}


def follow_hamiltonian_cycle(env, seed):
    """Cycle through all cells of a board with even sides: down row by row, then back up column 0."""
    board, _ = env.reset(seed=seed)
    height, width = board.shape[1:]
    while True:
        [(z, x)] = get_nonzero_cells(board[0])
        if x == 0:
            action = NORTH if z else EAST
        elif z % 2:
            action = SOUTH if x == 1 and z < height - 1 else WEST
        else:
            action = SOUTH if x == width - 1 else EAST
        board, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            return terminated, info


@pytest.mark.parametrize("side", [2, 4, 10])
def test_move_limit_allows_filling_the_board(side):
    terminated, info = follow_hamiltonian_cycle(create_snake(size=side, view="board").single_env(), seed=side)
    assert (terminated, info["success"], info["score"]) == (True, True, side * side - 1)


def test_head_form_has_the_thesis_rewards_and_move_limit():
    task = create_snake(form="head", view="board")
    env = task.single_env()
    rng = np.random.default_rng(0)
    for seed in range(20):
        board, _ = env.reset(seed=seed)
        rewards = []
        terminated = False
        while not terminated:
            board, reward, terminated, _, info = env.step(select_action(board, rng, epsilon=0))
            rewards.append(reward)
        assert rewards == [-1] * (task.compute_shortest_path_length(seed) - 1) + [100]
        assert (info["success"], info["score"]) == (True, 1)

    env.reset(seed=0)
    assert [env.step(0)[1:4] for _ in range(500)] == [(-1, False, False)] * 499 + [(-1, False, True)]


def test_head_form_has_one_state_per_head_and_food_position():
    boards, info = create_snake(form="head", view="board").vector_env(150_000).reset(seed=0)
    position_codes = boards[:, :2].reshape(-1, 2, 100).argmax(axis=2) @ (100, 1)
    pairs = set(zip(position_codes, info["state"], strict=True))
    assert len(set(position_codes)) == len(set(info["state"])) == len(pairs) == 9900


def test_tabular_spec_defaults_to_the_head_form():
    assert create_snake().get_tabular_spec() == create_snake(form="head").spec
    assert create_snake(form="tail").get_tabular_spec() == create_snake(form="tail").spec


@pytest.mark.parametrize("size", ["1x9", "51"])
def test_invalid_size_is_rejected(size):
    with pytest.raises(UsageError, match="from 2 to 50"):
        create_snake(size=size)


def collect_trajectory(env, seed, actions):
    steps = [env.reset(seed=seed), *(env.step(action) for action in actions)]
    return steps, env.get_client_step().ending, env.get_client_step().observation["floor"]


@pytest.mark.parametrize("client", ["embedded", "malmo", "minerl"])
@pytest.mark.parametrize(("form", "seed_count"), [("head", 6), ("tail", 3)])
def test_client_env_matches_the_engine_env(client, form, seed_count):
    task = create_snake(form=form, size="5x4")
    url = client if client == "embedded" else f"{client}://127.0.0.1:{get_server_port(client)}"
    with closing(task.client_env(create_client(url))) as env:
        for seed in range(seed_count):
            actions = generate_actions(seed, form=form, size="5x4")
            expected = collect_trajectory(task.single_env(), seed, actions)
            np.testing.assert_equal(collect_trajectory(env, seed, actions), expected)


def test_head_form_runs_as_a_standalone_mission():
    task = create_snake(form="head")
    with closing(create_client("embedded")) as client:
        for seed in range(5):
            client.start(parse_mission(write_mission(task.mission(seed), "malmo")), seed)
            steps = [client.step(task.commands(action)) for action in generate_actions(seed, form="head")]
            assert [step.rewards[0] for step in steps] == [-1] * (len(steps) - 1) + [100]
            assert steps[-1].ending.description == "redstone_block"


def test_recording_can_be_verified_and_plotted(cli, tmp_path):
    cli("run", "snake", "--size", 3, "--episodes", 8, "--record", tmp_path)
    assert json.loads(cli("replay", tmp_path, "--verify", "--json").stdout)["matching"] == 8
    cli("plot", tmp_path, "--minimap", "-o", tmp_path / "map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_minimap_shows_the_current_tail_and_food():
    task = create_snake(view="board")
    env = task.single_env()
    env.reset(seed=1)
    frame = ReplayFrame.from_reset(env.get_client_step())
    minimap = create_live_minimap(task, 1, frame)
    for step, action in enumerate(generate_actions(1)[:-1], 1):
        board = env.step(action)[0]
        frame = frame.apply_step(env.get_client_step(), step)
        minimap.add_frame(frame)

    cell_side = MAP_SIDE // 12  # pixels
    centre_pixels = minimap.render()[cell_side // 2 : MAP_SIDE : cell_side, cell_side // 2 :: cell_side]
    cell_colours = centre_pixels[-2:0:-1, -2:0:-1]  # the mini-map includes the border and flips both axes
    assert board[2].sum() > 3
    assert get_nonzero_cells((cell_colours == BONUS_COLOUR).all(axis=2)) == get_nonzero_cells(board[1])
    assert get_nonzero_cells((cell_colours == TRAIL_COLOUR).all(axis=2)) == get_nonzero_cells(board[2])
