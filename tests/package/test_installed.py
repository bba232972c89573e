"""Tests of a read-only installation outside the checkout. It reuses this interpreter's dependencies."""

import csv
import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_command(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Return a git repository with a copy of the working tree, so that builds do not modify the checkout."""
    directory = tmp_path_factory.mktemp("repository")
    for name in run_command(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).splitlines():
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message=Snapshot"]):
        run_command("git", *arguments, cwd=directory)
    return directory


@pytest.fixture(params=["wheel", "git"])
def installed_venv(request, repository, tmp_path):
    source = f"git+{repository.as_uri()}"
    if request.param == "wheel":
        run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        (source,) = tmp_path.glob("*.whl")
    venv.create(venv_directory := tmp_path / "venv", symlinks=True)
    run_command(
        sys.executable, "-m", "pip", "--python", venv_directory / "bin/python", "install", "--no-deps", source
    )
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": venv_directory}))
    (site_packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    run_command("chmod", "-R", "a-w", venv_directory)
    yield venv_directory
    run_command("chmod", "-R", "u+w", venv_directory)


def test_installed_package_trains_records_replays_and_exports_csv(installed_venv, tmp_path):
    def run_blockstep(line):
        return run_command(installed_venv / "bin/blockstep", *line.split(), cwd=tmp_path)

    def get_modification_times():  # root can write to read-only files, so compare modification times
        return {path: path.lstat().st_mtime_ns for path in installed_venv.rglob("*")}

    before = get_modification_times()
    package_directory = run_command(
        installed_venv / "bin/python", "-c", "import blockstep; print(*blockstep.__path__)", cwd=tmp_path
    )
    assert (Path(package_directory.strip()) / "py.typed") in before

    run_blockstep("train dungeon --size 8 --steps 300000 --out agent --record training --every 5000")
    run_result = json.loads(
        run_blockstep("run dungeon --size 8 --agent agent --episodes 20 --record recordings --json")
    )
    assert sum(episode["success"] for episode in run_result["episodes"]) >= 16
    assert json.loads(run_blockstep("replay recordings training --verify --json"))["recordings"] > 20
    rows = csv.DictReader(run_blockstep("csv recordings").splitlines())
    assert [float(row["reward"]) for row in rows] == [episode["reward"] for episode in run_result["episodes"]]
    assert get_modification_times() == before
