"""Backward compatibility with recordings from an earlier release. Never regenerate these fixtures."""

from pathlib import Path

import pytest

from blockstep.recordings.reader import Recording

STORED_DIRECTORY = Path(__file__).with_name("stored")
EXPECTED_TOTALS = {
    "complex": (27, -12.6),
    "dungeon": (85, -185),
    "orchard": (30, -24.5),
    "treechop": (12, 20),
}


@pytest.mark.parametrize("task", EXPECTED_TOTALS)
def test_stored_recording_opens_without_problems(task):
    recording = Recording(STORED_DIRECTORY / f"{task}-map0-rep0.tgz")
    assert not recording.problems
    assert (recording.steps, recording.reward) == pytest.approx(EXPECTED_TOTALS[task])


def test_stored_recordings_replay_exactly(cli):
    assert "4 of 4 recordings match" in cli("replay", STORED_DIRECTORY, "--verify").stdout
