"""Tests of `blockstep launch` with the embedded client."""

from itertools import takewhile

import psutil
import pytest

from blockstep.launch.clients.diagnostics.client_test import check_client

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("flags", "scheme"), [([], "malmo"), (["--env"], "minerl")])
def test_default_launch_starts_embedded_client_and_prints_next_command(harness, flags, scheme):
    url = f"{scheme}://127.0.0.1:{harness.port}"
    with harness.start_launcher(*flags) as launcher:
        output = "".join(takewhile(lambda line: "Ctrl-C" not in line, launcher.stdout))
        assert f"The embedded client is ready at {url}" in output
        assert "not Minecraft" in output
        assert f"blockstep run dungeon --client {url}" in output
        connections = [
            connection
            for process in harness.find_processes()
            for connection in process.net_connections("tcp")
        ]
        listening_addresses = [
            connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN
        ]
        assert listening_addresses == [("127.0.0.1", harness.port)]
        assert {check.status for check in check_client(url)} == {"ok"}
    assert launcher.returncode == 0


def test_first_launch_reports_compilation(harness, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty"))
    with harness.start_launcher() as launcher:
        assert "is starting" in launcher.stderr.readline()
        assert "Compiling" in launcher.stderr.readline()
