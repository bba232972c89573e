"""Run Malmo's Python samples, unmodified, under `blockstep script --fast`, and report which pass.

Usage: malmo_samples.py CHECKOUT [SAMPLE.py ...], where CHECKOUT is a copy of github.com/microsoft/malmo.
Each runs with `--test` in a directory of its own under runs/samples, which keeps its output.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

TIMEOUT_SECONDS = 900
# The first is a library, and the others never exit.
EXCLUDED_SAMPLES = (
    "malmoutils",
    "block_type_test",
    "braitenberg_simulation",
    "decision_tree_test",
    "mob_fun",
    "tsp_race",
)


def run_sample(sample, directory):
    """Return the sample's exit status, or None if it timed out."""
    directory.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "blockstep", "script", "--fast", "--seed", "0", sample, "--test"]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # writes no .pyc files into the checkout
    with (directory / "stdout").open("w") as stdout, (directory / "stderr").open("w") as stderr:
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
        try:
            return subprocess.call(
                command, cwd=directory, env=environment, timeout=TIMEOUT_SECONDS, **streams
            )
        except subprocess.TimeoutExpired:
            return None


def read_last_line(path):
    return ["", *filter(str.strip, path.read_text(errors="replace").splitlines())][-1][:200]


def main(checkout, *names):
    examples = Path(checkout, "Malmo/samples/Python_examples").resolve(strict=True)
    names = names or sorted(path.name for path in examples.glob("*.py") if path.stem not in EXCLUDED_SAMPLES)
    pass_count = 0
    for name in names:
        directory, start = Path("runs/samples", name).with_suffix(""), time.monotonic()
        status = run_sample(examples / name, directory)
        pass_count += status == 0
        result = {0: "pass", None: "timeout"}.get(status, "fail")
        cause = (
            f"{read_last_line(directory / 'stdout')} | {read_last_line(directory / 'stderr')}"
            if status
            else ""
        )
        print(f"{name:38}{result:8}{time.monotonic() - start:5.0f} s  {cause}", flush=True)
    print(f"{pass_count} of {len(names)} pass")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
