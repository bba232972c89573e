"""The four snake agents of Reynard's thesis: a table without a tail, and three networks with one."""

from blockstep.agents.config import NetworkName
from blockstep.agents.options import AgentOptions
from blockstep.launch.experiments.design import Experiment, ExperimentResults, ReportFiles, Variant
from blockstep.launch.experiments.figures import plot_score_curves
from blockstep.launch.experiments.tables import Column, Row, render_table

TABULAR_SECONDS = 30
NETWORK_SECONDS = 120
NETWORKS: tuple[NetworkName, ...] = ("linear", "deep", "conv")
VARIANT_NAMES = {
    (network, view): network + suffix
    for view, suffix in (("centred", ""), ("board", "-board"))
    for network in NETWORKS
}
TABULAR_COLUMNS = (
    Column("Reaches the food", "success_rate", ".2%"),
    Column("By a shortest path", "shortest_rate", ".2%"),
    Column("Moves", "moves"),
)
NETWORK_COLUMNS = (Column("Food", "score"), Column("Moves", "moves", ".0f"))
NOTE = "The thesis uses the board view. Its only score is that the linear network plateaued at 4 or 5 food."


def create_experiment() -> Experiment:
    tabular_variant = Variant(
        name="table", task="snake", task_options={"form": "head"}, agent="tabular", seconds=TABULAR_SECONDS
    )
    network_variants = (
        Variant(
            name=name,
            task="snake",
            task_options={"view": view},
            agent_options=AgentOptions(network=network),
            seconds=NETWORK_SECONDS,
            single_seed=view == "board",
        )
        for (network, view), name in VARIANT_NAMES.items()
    )
    return Experiment((tabular_variant, *network_variants), _create_report)


def _create_report(results: ExperimentResults) -> ReportFiles:
    subtitle = f"on 10x10: greedy evaluation over {results.episodes:,} episodes"
    rows = [Row(("table",), results.load_metrics("table"))]
    yield from render_table("head", f"Head and food {subtitle}", ("Learner",), TABULAR_COLUMNS, rows)

    rows = [Row(labels, results.load_metrics(name)) for labels, name in VARIANT_NAMES.items()]
    title = f"Snake with a tail {subtitle}"
    yield from render_table("tail", title, ("Learner", "View"), NETWORK_COLUMNS, rows, NOTE)

    runs_by_label = {
        f"{network}, {view} view": results.find_runs(name) for (network, view), name in VARIANT_NAMES.items()
    }
    title = "Snake with a tail, during training"
    yield from plot_score_curves("tail", title, runs_by_label, "Food", x_column="seconds")
