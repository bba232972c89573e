"""Start-up time of each command and each Gymnasium env, with a cold and a warm kernel cache.

Each command does the minimum work that loads all of its kernels, and has its own cache directory.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from commands import FOREST, ORCHARD, create_command, run_server, time_command
from harness import print_header, print_row

COMPILATION_NOTICE = "Compiling"
SCRIPT = """import MalmoPython, time
host = MalmoPython.AgentHost()
host.startMission(MalmoPython.MissionSpec(), MalmoPython.MissionRecordSpec())
while not host.getWorldState().has_mission_begun:
    time.sleep(0.1)
host.sendCommand("move 1")
time.sleep(1)
host.getWorldState()
"""
COMMANDS = (
    "--help",
    "check orchard.xml",
    "keys out",
    "mission dungeon",
    "run dungeon --record out",
    "train dungeon --steps 20000 --out out",
    "train complex --agent dojo --steps 200000 --out out",
    "train snake --network conv --steps 1000 --out out",
    "eval agent --episodes 10",
    "run dungeon --agent agent",
    "csv recordings",
    "plot agent -o out/curves.png",
    "replay recordings --verify",
    "replay recordings --video out/video.mp4",
    "run orchard.xml",
    "train orchard.xml --steps 20000 --out out",
    "run forest.xml --observe pixels --max-steps 5",
    "run treechop --max-steps 5",
    "train treechop --agent a3c --steps 500 --out out",
    "script script.py --fast",
)
SERVERS = ("serve agent --bind tcp://127.0.0.1:{port}", "launch --port {port} --out out")
ENVS = ("Dungeon", "Complex", "Snake", "Mission", "Treechop")  # the other rooms have Complex's kernels
FIRST_STEP_CODE = (
    "import gymnasium; e = gymnasium.make('blockstep:blockstep/{}-v0', {}); e.reset(); e.step(0)"
)

Timer = Callable[[dict[str, str]], tuple[float, str]]  # maps environment variables to seconds and output


def create_command_timer(command: list[str]) -> Timer:
    def time_startup(env: dict[str, str]) -> tuple[float, str]:
        cost = time_command(command, env=env)
        return cost.seconds, cost.stderr

    return time_startup


def create_server_timer(command_line: str) -> Timer:
    def time_startup(env: dict[str, str]) -> tuple[float, str]:
        start_time = time.perf_counter()
        with run_server(command_line, env=env) as (_, output):
            return time.perf_counter() - start_time, output

    return time_startup


def measure_startup(title: str, timer: Timer) -> None:
    with tempfile.TemporaryDirectory() as cache_directory:
        runs = []
        for _ in range(4):
            shutil.rmtree("out", ignore_errors=True)
            Path("out").mkdir()
            runs.append(timer(os.environ | {"NUMBA_CACHE_DIR": cache_directory}))
        compiled = any(path.is_file() for path in Path(cache_directory).rglob("*"))
    (cold_seconds, output), *warm_runs = runs
    notice_cell = ("yes" if COMPILATION_NOTICE in output else "no") if compiled else ""
    print_row(f"`{title}`", cold_seconds if compiled else "", notice_cell, sorted(warm_runs)[1][0])


def main(name_filter: str = "") -> None:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for mission in (FOREST, ORCHARD):
            shutil.copy(mission, directory)
        Path("script.py").write_text(SCRIPT)
        time_command(create_command("train dungeon --steps 20000 --out agent"))
        time_command(create_command("run dungeon --max-steps 10 --record recordings"))
        timers = {
            command_line: create_command_timer(create_command(command_line)) for command_line in COMMANDS
        }
        timers |= {command_line.split()[0]: create_server_timer(command_line) for command_line in SERVERS}
        for name in ENVS:
            code = FIRST_STEP_CODE.format(name, "xml='orchard.xml'" * (name == "Mission"))
            timers[f"{name}-v0"] = create_command_timer([sys.executable, "-c", code])
        print_header("Start", "First, s", "Announces compilation", "Later, s")
        for title, timer in timers.items():
            if name_filter in title:
                measure_startup(title, timer)


if __name__ == "__main__":
    main(*sys.argv[1:])
