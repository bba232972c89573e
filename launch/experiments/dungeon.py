"""The Dungeon Masters paper: a table on a fixed layout, and networks on a new layout in every episode."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from blockstep.agents.options import AgentOptions
from blockstep.bridge.job import choose_num_envs
from blockstep.bridge.loop import collect_episodes
from blockstep.bridge.turns import Decision, StepBatch
from blockstep.launch.experiments.design import Experiment, ExperimentResults, Metrics, ReportFiles, Variant
from blockstep.launch.experiments.figures import WINDOW_ROWS
from blockstep.launch.experiments.tables import Column, Row, render_table
from blockstep.recordings.plots.chart import draw_chart
from blockstep.recordings.plots.curves import Curve, CurveCollection
from blockstep.tasks.grid.dungeon import Dungeon
from blockstep.tasks.registry import find_task
from blockstep.training.evaluate import summarize_episodes

_TABULAR = Variant(
    name="table",
    task="dungeon",
    task_options={"size": "18x16", "layout_seed": 0, "bonuses": 0},
    agent="tabular",
    seconds=15,
)
_DQN = Variant(name="dqn", task="dungeon", seconds=60)
VARIANTS_BY_LAYOUT = {
    "one 18x16": (replace(_TABULAR, name="table-paper", preset="paper"), _TABULAR),
    "new 25x25": (
        replace(_DQN, name="dqn-paper", preset="paper"),
        replace(_DQN, name="replay", agent_options=AgentOptions(replay=True)),
        replace(_DQN, name="double", agent_options=AgentOptions(double=True)),
        replace(_DQN, name="dueling", agent_options=AgentOptions(dueling=True)),
        replace(_DQN, name="prioritised", agent_options=AgentOptions(prioritised=True)),
        _DQN,
    ),
}
REPLAY_VARIANTS = ("double", "dueling", "prioritised")  # plotted together with "replay"
COLUMNS = (
    Column("Success", "success_rate", ".1%"),
    Column("Moves", "moves", ".1f"),
    Column("Reward", "reward", ".0f"),
    Column("Path / shortest", "path_ratio", ".3f"),
)
NOTE = (
    "The shortest-path baseline knows the whole layout and ignores bonuses. Path / shortest covers the "
    "successful episodes. The authors' table reaches 27 moves and a reward of 973 on their own 18x16 layout. "
    "They report no success rate for their network."
)


def create_experiment() -> Experiment:
    variants = (variant for variants in VARIANTS_BY_LAYOUT.values() for variant in variants)
    return Experiment(tuple(variants), _create_report)


def evaluate_shortest_path_baseline(variant: Variant, episodes: int) -> Metrics:
    """Return the metrics of a shortest-path policy on the episodes that `variant` is evaluated on."""
    task = find_task(variant.task, variant.task_options)
    assert isinstance(task, Dungeon)
    policy = _ShortestPathPolicy(task, choose_num_envs(task, episodes))
    return summarize_episodes(task, collect_episodes(policy.envs, policy, 0, episodes), "custom").to_json()


def _create_report(results: ExperimentResults) -> ReportFiles:
    rows = []
    curves_by_figure: dict[str, list[Curve]] = defaultdict(list)
    for layout, variants in VARIANTS_BY_LAYOUT.items():
        for name in (variant.name for variant in variants):
            rows.append(Row((layout, name), results.load_metrics(name)))
            if runs := results.find_runs(name):
                collection = CurveCollection()
                collection.add_path(runs[0].directory)
                figure = "replay" if name in REPLAY_VARIANTS else name
                curves_by_figure[figure].append(replace(collection.curves[0], name=name))
        baseline = evaluate_shortest_path_baseline(variants[0], results.episodes)
        rows.append(Row((layout, "shortest path"), [baseline]))
    for figure, curves in curves_by_figure.items():
        yield f"{figure}.png", draw_chart(curves, window=WINDOW_ROWS)
    title = f"Dungeon Masters: greedy evaluation over {results.episodes:,} episodes"
    yield from render_table("dungeon", title, ("Layouts", "Agent"), COLUMNS, rows, NOTE)


class _ShortestPathPolicy:
    """A session that moves to the adjacent cell that is nearest to the goal."""

    def __init__(self, task: Dungeon, num_envs: int) -> None:
        self.envs = task.vector_env(num_envs)
        self._task = task
        height, width = task.compute_goal_distances(0).shape
        self._action_offsets = np.array([-width, width, -1, 1])  # north, south, west, east
        # Unsigned, so that the -1 of an unreachable cell becomes the largest distance.
        self._distances = np.empty((num_envs, height * width), np.uint32)

    def act(self, batch: StepBatch) -> Decision:
        assert self.envs.seeds is not None
        for env in batch.first.nonzero()[0]:
            self._distances[env] = self._task.compute_goal_distances(int(self.envs.seeds[env])).ravel()
        distances = np.take_along_axis(self._distances, batch.state[:, None] + self._action_offsets, axis=1)
        return Decision(distances.argmin(axis=1), -distances.astype(np.float32))

    def reflect(self) -> None:
        pass
