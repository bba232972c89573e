import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from faults.audit import AGENT_LOG_NAME, audit_storm, read_agent_log
from support.paths import TESTS_DIRECTORY

from blockstep.recordings.reader import Recording

pytestmark = pytest.mark.slow


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and PR_SET_CHILD_SUBREAPER")
def test_fault_storm_loses_and_repeats_no_action(tmp_path):
    command = [sys.executable, TESTS_DIRECTORY / "fault_storm.py", tmp_path, "--faults", "8", "--no-hangs"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr

    # The audit itself must detect a duplicated recording, a missing one, and a wrong reward.
    longest_path = max(tmp_path.glob("recordings/*.tgz"), key=lambda path: Recording(path).steps)
    copy_path = Path(shutil.copy(longest_path, longest_path.with_name("copy.tgz")))
    with pytest.raises(AssertionError, match="applied twice"):
        audit_storm(tmp_path)
    copy_path.unlink()

    moved_path = longest_path.rename(tmp_path / "moved")
    with pytest.raises(AssertionError, match="in no recording"):
        audit_storm(tmp_path)
    moved_path.rename(longest_path)

    entries = [entry._replace(reward=entry.reward + 1) for entry in read_agent_log(tmp_path)]
    (tmp_path / AGENT_LOG_NAME).write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    with pytest.raises(AssertionError, match="the agent received"):
        audit_storm(tmp_path)
