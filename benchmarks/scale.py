"""The time and memory of each command, on a typical input and on one at least ten times as large."""

import itertools
import random
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from commands import FOREST, ORCHARD, create_command, run_embedded_clients, time_command
from harness import print_header, print_row

BLOCK_COUNTS = (10_000, 100_000)
DUNGEON_SIZES = (25, 250)
FRAME_SIZES = ("202x114", "640x360")
MINUTES = (6, 60)
ARCHIVE_COUNTS = (10_000, 100_000)
SCRIPT = """import MalmoPython, sys, time
mission, host = MalmoPython.MissionSpec(), MalmoPython.AgentHost()
mission.timeLimitInSeconds(60 * int(sys.argv[1]))
host.startMission(mission, MalmoPython.MissionRecordSpec())
while not host.getWorldState().has_mission_begun:
    time.sleep(0.1)
while host.getWorldState().is_mission_running:
    host.sendCommand("move 1")
    time.sleep(0.5)
"""
# The order matters: some commands read the output of an earlier one.
COMMAND_SIZES = {
    "mission dungeon --size {N}": DUNGEON_SIZES,
    "check {N}-blocks.xml": BLOCK_COUNTS,
    "run {N}-blocks.xml --episodes 10": BLOCK_COUNTS,
    "run {N}-blocks.xml --episodes 2 --client {malmo}": BLOCK_COUNTS,
    "run dungeon --size {N} --episodes 100 --record dungeons-{N}": DUNGEON_SIZES,
    "run dungeon --size {N} --episodes 2 --client {malmo}": DUNGEON_SIZES,
    "run dungeon --size {N} --episodes 2 --client {minerl}": DUNGEON_SIZES,
    "replay dungeons-{N} --verify": DUNGEON_SIZES,
    "run forest.xml --observe pixels --frame {N} --record forest-{N}": FRAME_SIZES,
    "run forest.xml --observe pixels --frame {N} --client {minerl}": FRAME_SIZES,
    "train dungeon --steps 1000000 --size {N} --out agent-{N}": DUNGEON_SIZES,
    "train dungeon --steps 1000000 --envs {N} --out envs-{N}": (1024, 16_384),
    "train dungeon --steps 1000000 --envs {N} --bridges 0 --out in-process-{N}": (1024, 16_384),
    "train forest.xml --observe pixels --frame {N} --agent a3c --steps 1000 --out pixels-{N}": FRAME_SIZES,
    "eval agent-25 --episodes {N}": (10_000, 100_000),
    "run dungeon --agent agent-25 --episodes {N}": (10_000, 100_000),
    "run {N}-minutes.xml --record walk-{N}": MINUTES,
    "csv walk-{N} --steps": MINUTES,
    "replay walk-{N} --verify": MINUTES,
    "plot walk-{N} --minimap -o walk-{N}.png": MINUTES,
    "script --fast walk.py {N}": MINUTES,
    "csv {N}-archives -o {N}.csv": ARCHIVE_COUNTS,
    "plot {N}.csv -o {N}.png": ARCHIVE_COUNTS,
}


def write_inputs() -> None:
    shutil.copy(FOREST, ".")
    Path("walk.py").write_text(SCRIPT)
    rng = random.Random(0)
    for count in BLOCK_COUNTS:
        positions = ((rng.randint(10, 200), rng.randint(4, 20), rng.randint(0, 200)) for _ in range(count))
        blocks = "".join(
            '<DrawBlock x="{}" y="{}" z="{}" type="stone"/>\n'.format(*position) for position in positions
        )
        closing_tag = "</DrawingDecorator>"
        Path(f"{count}-blocks.xml").write_text(ORCHARD.read_text().replace(closing_tag, blocks + closing_tag))
    for minutes in MINUTES:
        mission_xml = FOREST.read_text().replace('"25000"', f'"{60_000 * minutes}"')
        Path(f"{minutes}-minutes.xml").write_text(
            mission_xml.replace("<AgentHandlers>", "<AgentHandlers><ObservationFromFullStats/>")
        )
    time_command(create_command("run dungeon --episodes 100 --record samples"))
    samples = itertools.cycle(Path("samples").iterdir())
    for count in ARCHIVE_COUNTS:
        (directory := Path(f"{count}-archives")).mkdir()
        for index in range(count):
            (directory / f"dungeon-map0-rep{index}.tgz").hardlink_to(next(samples))


def main(name_filter: str = "") -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        chdir(directory),
        run_embedded_clients() as (malmo, minerl),
    ):
        write_inputs()
        for warm_up_command in (
            "run forest.xml --observe pixels --max-steps 1",
            "train dungeon --steps 20000 --out warm",
        ):
            time_command(create_command(warm_up_command))
        print_header("Command", "N", "Seconds", "MB")
        for command_line, sizes in COMMAND_SIZES.items():
            if name_filter in command_line:
                costs = [
                    time_command(create_command(command_line.format(N=size, malmo=malmo, minerl=minerl)))
                    for size in sizes
                ]
                print_row(
                    f"`{command_line.format(N='N', malmo='malmo://', minerl='minerl://')}`",
                    "; ".join(size if isinstance(size, str) else f"{size:,}" for size in sizes),
                    "; ".join(f"{cost.seconds:.1f}" for cost in costs),
                    "; ".join(f"{cost.megabytes:,.0f}" for cost in costs),
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
