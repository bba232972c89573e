"""Recovery of episodes from write-ahead logs."""

import shutil

import pytest

from blockstep.bridge.embedded import EmbeddedClient
from blockstep.recordings.episode_recorder import EpisodeRecorder, recover_episodes
from blockstep.tasks.registry import find_task


@pytest.mark.parametrize(("is_saved", "expected_name"), [(True, "dungeon"), (False, "dungeon.dropped")])
def test_orphaned_log_gives_exactly_one_archive(tmp_path, is_saved, expected_name):
    task = find_task("dungeon")
    env = task.client_env(EmbeddedClient())
    env.reset(seed=0)
    recorder = EpisodeRecorder(task, 0, 0, env.get_client_step(), log_directory=tmp_path)
    env.step(1)
    recorder.record_step(1, env.get_client_step())
    (log_path,) = tmp_path.iterdir()
    shutil.copy(log_path, tmp_path / f".orphan{log_path.name}")  # unlocked, as after a kill
    if is_saved:
        recorder.save(tmp_path)
    else:
        recorder.discard_log()

    recover_episodes(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [f"{expected_name}-map0-rep0.tgz"]
