import sys
from collections import deque
from contextlib import closing

import pytest
from support.missions import create_mission_xml

from blockstep.bridge.clients import create_client
from blockstep.errors import UsageError
from blockstep.launch.ui.keyboard import KeyBindings, play_keyboard_episodes
from blockstep.recordings.plots import window as window_module
from blockstep.recordings.plots.minimap import AGENT_COLOUR
from blockstep.recordings.plots.window import LiveViewer, Window
from blockstep.recordings.reader import Recording
from blockstep.replay.player import open_replay
from blockstep.tasks.registry import find_task

pygame = pytest.importorskip("pygame")


@pytest.fixture(autouse=True)
def headless_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def dungeon():
    return find_task("dungeon", {"size": "8", "enemies": 0})


@pytest.fixture
def continuous_task(tmp_path):
    limit = '<ServerQuitFromTimeUp timeLimitMs="300"/>'
    (tmp_path / "walk.xml").write_text(create_mission_xml(limit, "", "<ContinuousMovementCommands/>"))
    return find_task(str(tmp_path / "walk.xml"))


def play_episode(task, directory, *keys):
    """Press and hold `keys`, verify the first episode by replay, and return its recording."""
    with closing(Window("test")) as window, closing(task.client_env(create_client("embedded"))) as env:
        env.frame_size = (32, 24)
        for key in keys:
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(key)))
        recording = Recording(next(play_keyboard_episodes(env, window, directory, seed=5))[0])
    replay = open_replay(recording)
    deque(replay.play_frames(), maxlen=0)
    assert (replay.difference, recording.problems) == (None, [])
    return recording


def test_discrete_task_steps_once_per_key(dungeon, tmp_path):
    recording = play_episode(dungeon, tmp_path, "up", "left", "f1", "s", "d", "escape")
    assert [text.split()[0] for _, text in recording.commands()] == [
        "movesouth",
        "moveeast",
        "movenorth",
        "movewest",
    ]
    assert (recording.provenance.seed, recording.ending) == (5, None)


def test_continuous_mission_steps_while_keys_are_held(continuous_task, tmp_path):
    recording = play_episode(continuous_task, tmp_path, "w", "right")
    assert recording.steps > 3
    assert recording.ending
    assert {text for _, text in recording.commands() if not text.endswith(" 0")} == {"move 1", "turn 1"}


def test_later_of_two_conflicting_keys_takes_precedence(continuous_task):
    keys = KeyBindings(continuous_task)
    assert "move -1" in continuous_task.commands(keys.select_action(["w", "s"]))
    assert all(text.endswith(" 0") for text in continuous_task.commands(keys.select_action([])))


def test_live_viewer_limits_its_frame_rate(dungeon, monkeypatch):
    clock = [0.0]
    images = []
    monkeypatch.setattr(window_module, "monotonic", lambda: clock[0])
    monkeypatch.setattr(Window, "show_image", lambda _, image: images.append(image))
    viewer = LiveViewer(dungeon)
    env = dungeon.single_env()
    for seed in range(3):
        env.reset(seed=seed)
        viewer.start_episode(seed, env.get_client_step())
        for _ in range(4):
            env.step(1)
            viewer.add_step(env.get_client_step(), [0, 1, 2, 3])
            clock[0] += 0.025
    heights = [(image[:720] == AGENT_COLOUR).all(axis=2).sum(axis=1).argmax() for image in images]
    assert [round((heights[0] - height) / 72) for height in heights] == [0, 1, 2, 3]
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    clock[0] += 1
    viewer.add_step(env.get_client_step())
    assert viewer.closed


def test_missing_pygame_raises_usage_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(UsageError, match=r"pip install 'blockstep\[window\]'"):
        Window("test")
