"""Compares the official MineRL client with blockstep's driver, on Treechop against the embedded client."""

import json
import multiprocessing
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness import print_result

from blockstep.bridge.drivers.minerl.driver import MineRLClient
from blockstep.emulator.minerl.server import run_server
from blockstep.mission_xml.reader import parse_mission

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv-interop/minerl/bin/python"
TREECHOP = "MineRLTreechop-v0"
EPISODE_COUNT, STEP_COUNT = 4, 2000  # the first episode warms up
PRINT_MISSION_CODE = f"import gym, minerl; print(gym.spec('{TREECHOP}')._kwargs['env_spec'].to_xml())"


def run_minerl_python(*arguments):
    with tempfile.TemporaryDirectory() as directory:
        command = [PYTHON, "-W", "ignore", *map(str, arguments)]
        return subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, check=True, timeout=600).stdout


def run_official_episodes(port):
    script = ROOT / "tests/interop/official_minerl.py"
    return json.loads(run_minerl_python(script, port, TREECHOP, 0, EPISODE_COUNT, STEP_COUNT))[1:]


def measure_driver_cpu_seconds(client, mission, seed):
    """Return the CPU time per step, with the same nine commands that the official client sends."""
    rng, step_count = random.Random(seed), 0
    step = client.start(mission, seed)
    start_time = time.process_time()
    while step_count < STEP_COUNT and not step.ending:
        yaw_delta = rng.uniform(-90, 90) if step_count % 60 == 0 else 0
        keys = [
            "forward 1",
            "left 0",
            "back 0",
            "right 0",
            f"jump {step_count % 60 > 50:d}",
            "sneak 0",
            "sprint 0",
        ]
        step = client.step([*keys, "attack 1", f"camera 0 {yaw_delta}"])
        step_count += 1
    return (time.process_time() - start_time) / step_count


def main():
    subprocess.run([ROOT / "tests/interop/install.sh", "minerl"], check=True)
    mission = parse_mission(run_minerl_python("-c", PRINT_MISSION_CODE).strip())
    context = multiprocessing.get_context("spawn")
    port_receiver, port_sender = context.Pipe(duplex=False)
    server = context.Process(target=run_server, args=("127.0.0.1", 0, port_sender.send), daemon=True)
    server.start()
    if not port_receiver.poll(300):
        raise SystemExit("The embedded client did not start.")
    port = port_receiver.recv()

    episodes = run_official_episodes(port)
    with closing(MineRLClient("127.0.0.1", port)) as client:
        driver_seconds = statistics.median(
            [measure_driver_cpu_seconds(client, mission, seed) for seed in range(EPISODE_COUNT)][1:]
        )
    official_seconds = statistics.median(
        episode["step_cpu_seconds"] / len(episode["rewards"]) for episode in episodes
    )
    speed = statistics.median(len(each["rewards"]) / each["seconds"] for each in episodes)
    print_result(
        "MineRL driver, CPU time",
        driver_seconds * 1e6,
        "us per step",
        "official client",
        official_seconds * 1e6,
    )
    print_result("Official MineRL client on the embedded client, Treechop", speed, "steps/s")


if __name__ == "__main__":
    main()
