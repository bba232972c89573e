"""The room tasks' rules, compared with a reference model and with the thesis author's environment."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from support.grid_policies import ACTION_OFFSETS, NearestDiamondPolicy, get_layer_cells

from blockstep.bridge.embedded import EmbeddedClient
from blockstep.engine.grid.paths import UNREACHABLE, compute_distances
from blockstep.engine.grid.room_layout import BLOCKING, DIAMOND, FREE, LAVA, WALL
from blockstep.errors import UsageError
from blockstep.tasks.registry import build_task, find_task


def create_room(name, **options):
    return find_task(name, options)


def get_zombie_positions(env):
    return [(int(entity["x"]), int(entity["z"])) for entity in env.get_client_step().observation["entities"]]


class ReferenceModel:
    """A plain Python model of one episode. It takes the zombies' moves from the env, and validates them."""

    def __init__(self, task, seed):
        self.task = task
        radius = task.config.view_radius
        floor, start, self.zombies = task.generate_layout(seed)
        self.blocks = {(x - radius, z - radius): block for (z, x), block in np.ndenumerate(floor) if block}
        self.cell_history = [start]
        self.score = 0

    def compute_history(self):
        """Return the history value of each cell that was occupied in the last 39 moves."""
        recent_cells = self.cell_history[-2::-1][:39]  # the most recent first
        return {cell: 41 - age for age, cell in reversed(list(enumerate(recent_cells, 1)))}

    def step(self, action, zombies):
        """Return the reward, and the ending's description or None."""
        name = self.task.spec.name
        x, z = self.cell_history[-1]
        dx, dz = ACTION_OFFSETS.get(action, (0, 0))
        cell = (x, z) if self.blocks.get((x + dx, z + dz)) == WALL else (x + dx, z + dz)
        self.cell_history.append(cell)
        self.check_zombie_moves(zombies)

        reward = 1 if name in ("dojo-zombie", "dojo-explore") else -0.1
        ending = None
        if name == "dojo-explore" and cell in self.compute_history():
            reward = -self.compute_history()[cell] / 40
        if cell in zombies:
            reward = -1 if self.task.options.balanced else -10
            ending = "caught"
        if self.blocks.get(cell) == LAVA:
            reward = -10
            ending = "lava"
        if self.blocks.get(cell) == DIAMOND:
            del self.blocks[cell]
            self.score += 1
            reward = 10
            if self.score == 10:
                ending = "all_diamonds"
        max_moves = 50 if name == "dojo-diamond" and self.task.config.width == 8 else 100
        return reward, ending or ("out_of_moves" if len(self.cell_history) > max_moves else None)

    def check_zombie_moves(self, zombies):
        move = len(self.cell_history) - 1
        for index, (source, target) in enumerate(zip(self.zombies, zombies, strict=True)):
            assert not self.blocks.get(target, FREE) & BLOCKING
            assert math.dist(source, target) <= (math.sqrt(2) if index == 0 and move % 3 == 0 else 1)
            if index and source != target:
                assert move % 2 == 0 and target not in zombies[:index]
            if index == 0 and self.task.spec.name == "simple":
                chase_offset = np.sign(np.subtract(self.cell_history[-1], source)) * (move % 3 == 0)
                assert target == tuple(source + chase_offset)
        self.zombies = zombies

    def compute_layers(self):
        """Return the nonzero cells of each layer, relative to the agent."""
        agent_x, agent_z = self.cell_history[-1]
        layers = {
            "agent": {(agent_x, agent_z): 1},
            "zombies": dict.fromkeys(self.zombies, 1),
            "history": self.compute_history(),
        }
        for name, code in (("diamonds", DIAMOND), ("lava", LAVA), ("walls", WALL)):
            layers[name] = {cell: 1 for cell, block in self.blocks.items() if block == code}
        return {
            name: {
                (x - agent_x, z - agent_z): value
                for (x, z), value in layers[name].items()
                if max(abs(x - agent_x), abs(z - agent_z)) <= self.task.config.view_radius
            }
            for name in self.task.layers
        }


@pytest.mark.parametrize(
    ("name", "options", "expected_endings"),
    [
        ("simple", {}, {"caught", "all_diamonds"}),
        ("simple", {"size": "30x3", "balanced": True}, {"caught", "all_diamonds"}),
        ("complex", {}, {"caught", "lava", "all_diamonds"}),
        ("complex", {"size": "16", "zombies": 4}, {"caught", "lava", "all_diamonds"}),
        ("dojo-diamond", {"setting": "simple"}, {"all_diamonds", "out_of_moves"}),
        ("dojo-zombie", {}, {"caught", "lava"}),
        ("dojo-explore", {}, {"lava", "out_of_moves"}),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),  # equal in all xdist workers
)
def test_episodes_follow_the_rules(name, options, expected_endings):
    task = create_room(name, **options)
    env = task.single_env()
    successful_ending = "all_diamonds" if task.config.diamond_count else "out_of_moves"
    endings = set()
    for seed in range(24):
        model = ReferenceModel(task, seed)
        greedy_policy = NearestDiamondPolicy(task, seed)
        rng = random.Random(seed)
        env.reset(seed=seed)
        ending = None
        while not ending:
            action = rng.randrange(5) if seed % 2 or not task.config.diamond_count else greedy_policy.act()
            observation, reward, terminated, truncated, info = env.step(action)
            expected_reward, ending = model.step(action, get_zombie_positions(env))
            assert (reward, info["score"]) == (expected_reward, model.score)
            assert (terminated or truncated, truncated) == (bool(ending), ending == "out_of_moves")
            assert info["success"] == (ending == successful_ending)
            layers = {layer: get_layer_cells(task, observation, layer) for layer in task.layers}
            assert layers == model.compute_layers()
        assert env.get_client_step().ending.description == ending
        endings.add(ending)
    assert endings >= expected_endings


def run_episodes(task, policy_name, episode_count):
    """Return each episode's score and length, and the number of terminations by cause."""
    envs = task.vector_env(episode_count)
    rng = np.random.default_rng(0)
    envs.reset(seed=0)
    is_greedy = policy_name == "greedy"
    policies = [NearestDiamondPolicy(task, seed) for seed in range(episode_count)] if is_greedy else []
    scores, lengths = np.zeros((2, episode_count))
    ending_counts = Counter()
    is_running = np.ones(episode_count, np.bool_)
    while is_running.any():
        actions = rng.integers(5, size=episode_count)
        if is_greedy:
            actions[is_running] = [policies[index].act() for index in np.flatnonzero(is_running)]
        *_, terminated, truncated, info = envs.step(actions)
        lengths += is_running
        scores[is_running] = info["score"][is_running]
        for index in np.flatnonzero(is_running & terminated):
            ending_counts[envs.get_client_step(index).ending.description] += 1
        is_running &= ~(terminated | truncated)
    return scores, lengths, ending_counts


@pytest.mark.parametrize(
    ("name", "policy_name", "reference_episodes", "reference_score", "reference_length", "ending_rates"),
    [
        ("simple", "random", 5000, (0.78, 0.01), (11.2, 0.1), {"caught": 1.0}),
        ("simple", "greedy", 5000, (5.30, 0.04), (13.1, 0.1), {"caught": 0.79}),
        ("complex", "random", 3000, (0.55, 0.01), (11.6, 0.2), {"caught": 0.73, "lava": 0.27}),
        ("complex", "greedy", 5000, (4.99, 0.05), (15.8, 0.2), {"caught": 0.82}),
    ],
)
def test_calibration(
    request, name, policy_name, reference_episodes, reference_score, reference_length, ending_rates
):
    """The references are the means and standard errors of a transcription of the author's environment."""
    maps = request.getfixturevalue("shared") / "dojo-maps" / "train" if name == "complex" else None
    episode_count = 5000 if policy_name == "greedy" else 20_000
    scores, lengths, ending_counts = run_episodes(create_room(name, maps=maps), policy_name, episode_count)
    print(
        f"{name}, {policy_name}: score {scores.mean():.3f}, moves {lengths.mean():.2f}, {dict(ending_counts)}"
    )
    for values, (mean, standard_error) in ((scores, reference_score), (lengths, reference_length)):
        assert values.mean() == pytest.approx(mean, abs=3 * standard_error)
    rounding_error = 0.005
    for ending, rate in ending_rates.items():
        tolerance = 3 * math.sqrt(rate * (1 - rate) / reference_episodes) + rounding_error
        assert ending_counts[ending] / episode_count == pytest.approx(rate, abs=tolerance)


def test_all_chase_moves_the_second_zombie_on_every_sixth_move():
    task = create_room("simple", size="60", zombies=2, all_chase=True)
    env = task.single_env()
    env.reset(seed=0)
    _, agent, (_, zombie) = task.generate_layout(0)
    for move in range(1, 13):
        env.step(0)
        zombie = tuple(zombie + np.sign(np.subtract(agent, zombie)) * (move % 6 == 0))
        assert get_zombie_positions(env)[1] == zombie


@pytest.mark.parametrize("size", ["10", "16", "5x3", "1x20", "40x9"])
def test_generated_maps_are_varied_and_connected(size):
    task = create_room("complex", size=size)
    maps = set()
    for seed in range(200):
        floor, start, zombies = task.generate_layout(seed)
        is_open = floor & BLOCKING == 0
        distances = compute_distances(task.get_cell_index(*start), floor.ravel(), floor.shape[1], task.rules)
        assert (distances[is_open.ravel()] != UNREACHABLE).all()
        assert is_open.sum() >= 0.78 * task.config.width * task.config.height
        assert (floor == DIAMOND).sum() == 10
        assert len({start, *zombies}) == 3
        assert all(floor.flat[task.get_cell_index(*position)] == FREE for position in (start, *zombies))
        maps.add((floor & BLOCKING).tobytes())
    is_large = min(task.config.width, task.config.height) > 8
    assert len(maps) > (190 if is_large else 3)


def test_layout_seed_does_not_fix_the_zombies_random_moves():
    env = create_room("complex", layout_seed=3).single_env()
    first_observations = set()
    zombie_positions = set()
    for seed in range(20):
        first_observations.add(env.reset(seed=seed)[0].tobytes())
        for _ in range(2):
            env.step(0)
        zombie_positions.add(get_zombie_positions(env)[1])
    assert len(first_observations) == 1
    assert len(zombie_positions) > 1


@pytest.mark.parametrize(("name", "shape"), [("simple", (5, 9, 9)), ("complex", (6, 15, 15))])
def test_dojos_share_the_full_tasks_room_and_observation_space(name, shape):
    task = create_room(name, size="12x9", zombies=3, balanced=True)
    dojos = {dojo_name: build_task(spec) for dojo_name, spec in task.get_dojo_specs().items()}
    assert task.observation_space.shape == shape
    expected_maxima = [40 if layer == "history" else 1 for layer in task.layers]
    assert task.observation_space.high.max((1, 2)).tolist() == expected_maxima

    terrain_layers = task.layers[4:]
    contents = {
        dojo_name: (dojo.limited_layers, dojo.config.diamond_count, dojo.config.zombie_count)
        for dojo_name, dojo in dojos.items()
    }
    assert contents == {
        "dojo-diamond": (("agent", "diamonds", *terrain_layers), 10, 0),
        "dojo-zombie": (("agent", "zombies", *terrain_layers), 0, 3),
        "dojo-explore": (("agent", "history", *terrain_layers), 0, 0),
    }
    obstacles = task.generate_layout(1).floor & BLOCKING
    for dojo in dojos.values():
        assert dojo.observation_space == task.observation_space
        np.testing.assert_array_equal(dojo.generate_layout(1).floor & BLOCKING, obstacles)


def test_standalone_mission_has_the_same_rewards_and_endings():
    task = create_room("complex", zombies=0)
    env = task.single_env()
    client = EmbeddedClient()
    rewards = set()
    for seed in range(8):
        env.reset(seed=seed)
        client.start(task.mission(seed), seed)
        rng = random.Random(seed)
        is_done = False
        while not is_done:
            action = rng.randrange(5)
            _, reward, terminated, truncated, _ = env.step(action)
            is_done = terminated or truncated
            client_step = client.step(task.commands(action))
            assert client_step.rewards[0] == pytest.approx(reward)
            assert bool(client_step.ending) == is_done
            rewards.add(reward)
    assert rewards == {-0.1, 10, -10}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("simple", {"size": "3"}, "at least 12 cells"),
        ("complex", {"size": "1001x5"}, "sides of at most 1000"),
        ("complex", {"zombies": 101}, "at most 100"),
        ("simple", {"setting": "complex"}, "takes no --setting"),
        ("dojo-diamond", {"zombies": 1}, "takes no --zombies"),
        ("dojo-zombie", {"setting": "hard"}, "simple or complex"),
    ],
)
def test_invalid_options_are_rejected(name, options, message):
    with pytest.raises(UsageError, match=message):
        create_room(name, **options)
