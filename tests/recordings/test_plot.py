import json
import math
from contextlib import closing

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support.archives import WALK_MEMBERS, format_log, format_observation, pack_archive

from blockstep.bridge.recorder import Recorder
from blockstep.errors import UsageError
from blockstep.launch.commands.plot import main as plot
from blockstep.recordings.logs import RecordedPose
from blockstep.recordings.plots.curves import CurveCollection
from blockstep.recordings.plots.floor_plan import BONUS_COLOUR, GOAL_COLOUR, HAZARD_COLOUR, FloorPlan
from blockstep.recordings.plots.minimap import (
    AGENT_COLOUR,
    ENTITY_COLOUR,
    OVERVIEW_SIDE,
    TRAIL_COLOUR,
    VISITED_COLOUR,
    MiniMap,
)
from blockstep.recordings.plots.replay_frames import ReplayFrame
from blockstep.recordings.video import write_video
from blockstep.tasks.registry import find_task

EPISODE_CSV = "map,iteration,steps,reward,success\n0,999,30,-2.5,0\n0,1999,10,1250.5,1\n"
PROGRESS_CSV = """steps,seconds,episodes,reward,reward_std,moves,moves_std,score,success_rate
100,1,2,1,1,50,0,0,0.5
150,2,2,nan,nan,nan,nan,nan,nan
200,3,8,5,0,10,0,0,1
"""


def load_curves(path, **options):
    curves = CurveCollection(**options)
    curves.add_path(path)
    return curves.curves


@pytest.mark.parametrize(
    "content",
    [
        EPISODE_CSV.encode(),
        EPISODE_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        EPISODE_CSV.replace(",", "\t").encode("utf-16"),
        EPISODE_CSV.replace(",", ";").replace(".", ",").encode(),
        ("Caf\xe9 run;;\n;;\n" + EPISODE_CSV.upper().replace(",", ";") + ";;;;\n").encode("cp1252"),
        'Reward,Success,Steps,Iteration\n"1,250.50",TRUE,10,"1,999"\n\u22122.50,no,30,999\n'.encode(),
        b"sep=;\niteration;steps;reward;success\n999;30;-2,5;0\n1.999;10;1.250,5;1\n",
        EPISODE_CSV.replace("-2.5", "(2.5)").encode(),
    ],
)
def test_reads_spreadsheet_csv_variants(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    (curve,) = load_curves(tmp_path / "a.csv")
    assert curve.points[["iteration", "steps", "reward", "success"]].tolist() == [
        (999, 30, -2.5, 0),
        (1999, 10, 1250.5, 1),
    ]


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("steps;reward\n3;1.234\n", "line 2: reward is '1.234', which is ambiguous"),
        (EPISODE_CSV + "Total,,40,1248,\n", "line 4: map is 'Total'"),
        (EPISODE_CSV + ",,20,624,\n", "line 4: iteration, steps or reward is blank"),
        (EPISODE_CSV + "0,5,5,1,5,0\n", "line 4: there are more cells"),
        ("a,b\n1,2\n", "no header with the columns steps and reward"),
        ("steps,reward\n", "no complete episode"),
    ],
)
def test_rejects_ambiguous_or_malformed_csv(tmp_path, text, expected_text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UsageError, match=expected_text):
        load_curves(tmp_path / "a.csv")


def test_rolling_statistics_are_weighted_by_episode_count(tmp_path):
    (tmp_path / "progress.csv").write_text(PROGRESS_CSV)
    (curve,) = load_curves(tmp_path)
    rewards = [0, 2, 5, 5, 5, 5, 5, 5]
    assert np.allclose(
        curve.compute_rolling_statistics("reward", 2), [[1, np.mean(rewards)], [1, np.std(rewards)]]
    )
    assert np.allclose(curve.compute_rolling_statistics("reward", 1), [[1, 5], [1, 0]])
    assert curve.get_summary() == {
        "name": str(tmp_path),
        "episodes": 8,
        "successes": 7,
        "reward": 4,
        "steps": 20,
    }


def test_each_map_has_a_curve(tmp_path):
    for name in ("map0-rep0", "map0-rep1", "map0-rep2", "map1-rep0", "map1-rep2"):
        pack_archive(tmp_path / f"q-{name}.tgz", WALK_MEMBERS)
    iterations = [
        (curve.name[-5:], curve.points["iteration"].tolist()) for curve in load_curves(tmp_path, every=2)
    ]
    assert iterations == [("map 0", [0, 2]), ("map 1", [0, 2])]


def test_plots_several_runs_in_one_chart(cli, tmp_path):
    pack_archive(tmp_path / "recordings/a.tgz", WALK_MEMBERS)
    (tmp_path / "recordings/b.tgz").touch()
    (tmp_path / "$x^$.csv").write_text(EPISODE_CSV)
    (tmp_path / "progress.csv").write_text(PROGRESS_CSV)
    (tmp_path / "curves.png").write_text("existing content")
    result = cli("plot", "recordings", "$x^$.csv", ".", "--json", cwd=tmp_path, status=1)
    assert "b.tgz: the file is empty" in result.stderr
    output = json.loads(result.stdout)
    assert [(run["episodes"], run["successes"]) for run in output["runs"]] == [(1, None), (2, 1), (8, 7)]
    assert (tmp_path / "curves.png").read_text() == "existing content"
    with Image.open(tmp_path / output["file"]) as image:
        colours = {colour for _, colour in image.convert("RGB").getcolors(2**24)}
    assert colours >= {(31, 119, 180), (255, 127, 14), (44, 160, 44)}


def test_minimap_shows_layout_path_and_q_values(tmp_path):
    task = find_task("dungeon", {"size": "10"})
    with closing(Recorder(task.vector_env(1), tmp_path, episodes=1)) as envs:
        envs.reset(seed=1)
        for _ in range(2):
            envs.q_values = np.array([[1.0, 2, 3, 0]])  # west is best, and east worst
            envs.step(np.array([2]))
    plot(tmp_path, minimap=True, out=tmp_path / "map.png")
    image = np.asarray(Image.open(tmp_path / "map.png"))
    cell_side = 60

    def get_colour(x, z):
        return tuple(image[round((11 - z) * cell_side), round((11 - x) * cell_side)])

    for (z, x), tile_index in np.ndenumerate(task.generate_layout(1).floor[1:-1, 1:-1]):
        tile = task.tiles[tile_index]
        rule_colour = (
            GOAL_COLOUR
            if tile.is_goal
            else HAZARD_COLOUR
            if tile.is_lethal
            else BONUS_COLOUR
            if tile.reward
            else None
        )
        assert (
            get_colour(x + 0.04, z + 0.04) == rule_colour
            if rule_colour
            else max(get_colour(x + 0.04, z + 0.04)) < 45
        )
    assert [get_colour(4.2, 1.2), get_colour(3.2, 1.2), get_colour(2.5, 1.5)] == [
        VISITED_COLOUR,
        VISITED_COLOUR,
        AGENT_COLOUR,
    ]
    assert [get_colour(2.9, 1.5), get_colour(4.1, 1.5)] == [(0, 255, 0), (255, 0, 0)]
    plot(tmp_path, out=tmp_path / "map.gif")
    with Image.open(tmp_path / "map.gif") as animation:
        frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(animation)]
    assert len(frames) == 3
    assert np.abs(frames[-1].astype(int) - image).mean() < 3


def test_minimap_follows_teleport(tmp_path):
    entries = (
        (1, format_observation(0.5, 0.5)),
        (2, format_observation(2e7, -2e7)),
        (3, format_observation(1e300, 0)),
    )
    plot(pack_archive(tmp_path / "a.tgz", {"observations.txt": format_log(*entries)}), out=tmp_path / "a.png")
    assert (np.asarray(Image.open(tmp_path / "a.png"))[:720] == AGENT_COLOUR).all(axis=2).any()


def test_long_path_is_shown_in_inset(tmp_path):
    def render_inset(path_length):
        entries = ((step / 100, format_observation(step + 0.5, 0.5)) for step in range(path_length))
        plot(
            pack_archive(tmp_path / "a.tgz", {"observations.txt": format_log(*entries)}),
            out=tmp_path / "a.png",
        )
        return np.asarray(Image.open(tmp_path / "a.png"))[:OVERVIEW_SIDE, :OVERVIEW_SIDE]

    assert (render_inset(1000) == TRAIL_COLOUR).all(axis=2).any(axis=0).sum() > 0.7 * OVERVIEW_SIDE
    assert not (render_inset(300) == TRAIL_COLOUR).all(axis=2).any()


@pytest.mark.parametrize(
    ("total", "other_total", "is_same"),
    [(-72_143, -72_400, True), (-72_143, -73_000, False), (-143, -144, False)],
)
def test_long_reward_label_is_rounded(total, other_total, is_same):
    def render_floor(total):
        minimap = MiniMap(FloorPlan(), [RecordedPose(0, 4, 0), RecordedPose(18, 4, 0)])
        for x in (0, 18):
            minimap.add_frame(ReplayFrame(step=1, total_reward=total, pose=RecordedPose(x, 4, 0)))
        return minimap.render()[:720]

    assert np.array_equal(render_floor(total), render_floor(other_total)) == is_same


def test_incremental_rendering_equals_deferred_rendering():
    path = [RecordedPose(0.4 * step, 4, 30 * math.sin(step / 20)) for step in range(120)]
    incremental, deferred = (MiniMap(FloorPlan(), path[:1]) for _ in range(2))
    for step, pose in enumerate([*path, *reversed(path)]):
        for minimap in (incremental, deferred):
            minimap.add_frame(ReplayFrame(step=step, total_reward=-step, pose=pose))
        if step % 7 == 0:
            incremental.render()
    assert (incremental.render() == TRAIL_COLOUR).all(axis=2).any()
    assert np.array_equal(incremental.render(), deferred.render())


def test_minimap_shows_observed_entities_except_agent(tmp_path):
    def count_entity_pixels(*names):
        near = json.dumps(
            [{"name": name, "x": 2.5 + index, "y": 4, "z": 0.5} for index, name in enumerate(names)]
        )
        members = {"observations.txt": format_log((1, format_observation(0.5, 0.5, Name='"Ada"', near=near)))}
        plot(pack_archive(tmp_path / "a.tgz", members), out=tmp_path / "a.png")
        return (np.asarray(Image.open(tmp_path / "a.png")) == ENTITY_COLOUR).all(axis=2).sum()

    assert (
        count_entity_pixels("Zombie", "Ada")
        == count_entity_pixels("Zombie")
        > count_entity_pixels("Ada")
        == 0
    )


def test_gif_keeps_identical_frames(tmp_path):
    frames = [np.full((4, 4, 3), shade, np.uint8) for shade in (0, 0, 255)]
    write_video(tmp_path / "a.gif", frames, 10)
    with Image.open(tmp_path / "a.gif") as animation:
        assert [np.mean(frame.convert("RGB")) for frame in ImageSequence.Iterator(animation)] == [0, 0, 255]


def test_usage_error_writes_no_file(tmp_path):
    path = pack_archive(tmp_path / "a.tgz", {"rewards.txt": WALK_MEMBERS["rewards.txt"]})
    with pytest.raises(UsageError, match="no position"):
        plot(path, out=tmp_path / "a.png")
    with pytest.raises(UsageError, match="unsupported extension"):
        plot(tmp_path, out=path)
    assert list(tmp_path.iterdir()) == [path]
