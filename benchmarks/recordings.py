"""Recordings to CSV: speed against a plain `tarfile` loop, memory, and start-up."""

import csv
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import nullcontext
from pathlib import Path

from commands import create_command, time_command
from harness import pin_to_one_core, print_result

ARCHIVE_COUNT = 10_000
BLOCKSTEP_CSV = create_command("csv")


def convert_with_tarfile(directory: Path, output_path: Path) -> None:
    """Convert as a typical user script does: read the step count and the reward from rewards.txt."""
    with output_path.open("w", newline="") as file:
        writer = csv.writer(file)
        for path in sorted(directory.glob("*.tgz")):
            with tarfile.open(path) as archive:
                member = next(
                    member for member in archive.getmembers() if member.name.endswith("rewards.txt")
                )
                lines = archive.extractfile(member).read().decode().splitlines()
            writer.writerow([path.name, len(lines), sum(float(line.rpartition(":")[2]) for line in lines)])


def record_archives(directory: Path) -> None:
    """Record random play in dungeons of the default size."""
    from blockstep.bridge.recorder import Recorder
    from blockstep.tasks.registry import find_task

    envs = Recorder(find_task("dungeon").vector_env(500), directory, episodes=ARCHIVE_COUNT)
    envs.action_space.seed(0)
    for seed in range(0, ARCHIVE_COUNT, envs.num_envs):
        envs.reset(seed=seed)
        for _ in range(150):
            envs.step(envs.action_space.sample())
    envs.close()


def compare_with_tarfile(title: str, directory: Path, archive_count: int) -> float:
    """Time both converters as subprocesses. Return the peak memory of the largest `csv` process in MB."""
    blockstep_path, baseline_path = (
        directory.with_suffix(".blockstep.csv"),
        directory.with_suffix(".plain.csv"),
    )
    baseline_seconds = time_command(
        [sys.executable, __file__, "plain", directory, baseline_path], repeats=3
    ).seconds
    for cores, affinity_context in (
        ("one core", pin_to_one_core),
        (f"{len(os.sched_getaffinity(0))} cores", nullcontext),
    ):
        with affinity_context():
            seconds, memory, _ = time_command([*BLOCKSTEP_CSV, directory, "-o", blockstep_path], repeats=3)
        label = f"{archive_count:,} {title} to CSV, {cores}"
        print_result(
            label, archive_count / seconds, "archives/s", "tarfile loop", archive_count / baseline_seconds
        )
    with blockstep_path.open() as blockstep_file, baseline_path.open() as baseline_file:
        rewards = {Path(row["file"]).name: float(row["reward"]) for row in csv.DictReader(blockstep_file)}
        assert rewards == {name: float(reward) for name, _, reward in csv.reader(baseline_file)}
    return memory


def main() -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        large_directory, small_directory, minecraft_directory = (
            Path(temp_directory, name) for name in ("large", "small", "minecraft")
        )
        # Recording in a subprocess keeps this process's peak memory low.
        subprocess.run([sys.executable, __file__, "record", large_directory], check=True)
        memory = compare_with_tarfile("of our archives", large_directory, ARCHIVE_COUNT)
        small_directory.mkdir()
        for path in sorted(large_directory.iterdir())[:1000]:
            shutil.copy(path, small_directory)
        output_path = Path(temp_directory, "out.csv")
        print_result(
            "csv, peak memory",
            memory,
            "MB",
            "on a tenth as many",
            time_command([*BLOCKSTEP_CSV, small_directory, "-o", output_path]).megabytes,
        )
        print_result(
            "csv on one archive",
            time_command([*BLOCKSTEP_CSV, path, "-o", output_path], repeats=7).seconds,
            "s",
        )
        samples_directory = Path(__file__).resolve().parents[2] / "shared/recordings/wild"
        if samples := sorted(
            [*samples_directory.glob("cliff_*.tgz"), *samples_directory.glob("dungeon_*.tgz")]
        ):
            minecraft_directory.mkdir()
            for index in range(ARCHIVE_COUNT):
                (minecraft_directory / f"real-map0-rep{index}.tgz").symlink_to(samples[index % len(samples)])
            compare_with_tarfile("real Minecraft archives", minecraft_directory, ARCHIVE_COUNT)


if __name__ == "__main__":
    name, *paths = sys.argv[1:] or ["main"]
    {"main": main, "record": record_archives, "plain": convert_with_tarfile}[name](*map(Path, paths))
