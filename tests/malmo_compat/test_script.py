"""`blockstep script`, with scripts in the style of Malmo's samples."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from importlib.util import find_spec

import pytest

from blockstep.recordings.reader import Recording

RANDOM_WALK_SCRIPT = """
    import json, random, time
    from builtins import range
    from past.utils import old_div
    import malmoutils
    import MalmoPython

    host = MalmoPython.AgentHost()
    malmoutils.parse_command_line(host)
    import builtins, functools
    builtins.print = functools.partial(print, flush=True)  # as Malmo's own malmoutils does
    mission = MalmoPython.MissionSpec()
    mission.timeLimitInSeconds(1)
    mission.startAt(0.5, 227, 0.5)
    host.startMission(mission, malmoutils.get_default_recording_object(host, "walk"))
    while not host.getWorldState().has_mission_begun:
        time.sleep(0.1)
    start_time = time.time()
    positions = []
    while (state := host.getWorldState()).is_mission_running:
        if state.observations:
            observation = json.loads(state.observations[-1].text)
            positions.append([observation["XPos"], observation["ZPos"]])
            host.sendCommand(random.choice(list({"move 1", "strafe 1", "turn 0.5", "move -1"})))
    print(json.dumps({"positions": positions, "seconds": time.time() - start_time}))
"""

WINDOW_SCRIPT = """
    import time, tkinter.messagebox
    from tkinter import *
    from tkinter import ttk
    from PIL import Image, ImageTk

    class View(ttk.Frame):
        def tick(self, remaining_ticks):
            canvas.create_image(0, 0, image=ImageTk.PhotoImage(Image.new("RGB", (4, 4))), anchor=NW)
            ticks.set(ticks.get() + 1)
            self.after(100_000, self.tick, remaining_ticks - 1) if remaining_ticks else root.destroy()

    root, start = Tk(), time.time()
    canvas, ticks = Canvas(root, width=10), IntVar()
    width = canvas["width"]
    root.after_cancel(root.after(5, exit))
    View(root).tick(2)
    Toplevel().destroy()
    root.mainloop()
    print(ticks.get(), round(time.time() - start), width)
"""


@pytest.fixture
def run_script(cli, tmp_path):
    """Save a script in its own directory, and run it from the parent directory without a display."""
    (directory := tmp_path / "project").mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "DISPLAY"}

    def write_and_run(source, *arguments, files=(), leading_options=(), **options):
        for name, text in {"main.py": source, **dict(files)}.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_text(textwrap.dedent(text))
        return cli(
            "script",
            *leading_options,
            "project/main.py",
            *arguments,
            cwd=tmp_path,
            env=environment,
            **options,
        )

    return write_and_run


def test_fast_run_is_deterministic_and_its_recording_replays(run_script, cli, tmp_path):
    first, second = (
        json.loads(run_script(RANDOM_WALK_SCRIPT, "--fast", "--seed", 3, "-r", "out").stdout)
        for _ in range(2)
    )
    assert first == second
    assert len(first["positions"]) == 20
    assert first["positions"][0] != first["positions"][-1]
    assert first["seconds"] == pytest.approx(1, abs=0.05)
    assert Recording(tmp_path / "out" / "walk.tgz").command_count == 20
    cli("replay", tmp_path / "out" / "walk.tgz", "--verify")


def test_terminated_script_saves_its_recording(run_script, tmp_path):
    source = """
        import os, signal, MalmoPython
        host, record = MalmoPython.AgentHost(), MalmoPython.MissionRecordSpec("partial.tgz")
        record.recordCommands()
        host.startMission(MalmoPython.MissionSpec(), record)
        while not host.getWorldState().observations:
            pass
        host.sendCommand("move 1")
        try:
            os.kill(os.getpid(), signal.SIGTERM)
        finally:
            while True:
                pass
    """
    run_script(source, status=-signal.SIGTERM)
    assert Recording(tmp_path / "partial.tgz").command_count == 1


def test_script_gets_the_modules_arguments_and_files_it_expects(run_script):
    source = """
        import collections, json, numpy, subprocess, sys, time, torch
        import MalmoPython, malmo.MalmoPython, malmo.malmoutils, malmoutils
        from malmo import MalmoPython as alias

        if __name__ == "__main__":
            assert MalmoPython is malmo.MalmoPython is alias is sys.modules["blockstep.MalmoPython"]
            assert malmoutils.IS_SCRIPT_COPY and malmo.malmoutils.parse_command_line and time.clock()
            assert numpy.zeros(1, numpy.int).dtype == int and isinstance({}, collections.Mapping)
            assert torch.seeds == [9]
            subprocess.run([sys.executable, "-c", "import MalmoPython"], check=True)
            print(json.dumps([sys.argv, open("./map.xml").read()]))
            open("map.xml", "w").close()
            assert open("map.xml").read() == ""
            sys.exit(7)
        options = ["--seed"]
    """
    files = {
        "malmoutils.py": "IS_SCRIPT_COPY = True",
        "MalmoPython.so": "for Python 3.5",
        "map.xml": "<map/>",
    }
    files["torch.py"] = "seeds = []; manual_seed = seeds.append"
    result = run_script(
        source,
        "--help",
        "--seed",
        5,
        "--fast",
        "--",
        "--fast",
        files=files,
        leading_options=["--seed=9"],
        status=7,
    )
    assert json.loads(result.stdout) == [["project/main.py", "--help", "--seed", "5", "--fast"], "<map/>"]


def test_virtual_time_drives_all_clocks_and_threads_deterministically(run_script):
    source = """
        import os, queue, subprocess, threading, time, timeit
        from datetime import datetime
        from time import sleep

        def read_clocks():
            return time.time(), time.monotonic(), timeit.default_timer(), datetime.now().timestamp()

        def send_messages(name, interval):
            for _ in range(3):
                sleep(interval)
                messages.put(name)

        before, messages, stop = read_clocks(), queue.Queue(), threading.Event()
        threads = [threading.Thread(target=send_messages, args=args) for args in (("a", 200), ("b", 300))]
        for thread in threads:
            thread.start()
        print(*(messages.get() for _ in range(6)))
        for thread in threads:
            thread.join()
        threading.Timer(50, stop.set).start()
        print(stop.wait(10), stop.wait())
        subprocess.run(["sleep", "0.05"], timeout=60)  # library code keeps real time
        while time.time() < before[0] + 951:
            pass
        print(*(round(end - start, 2) for end, start in zip(read_clocks(), before)))
        assert type(datetime.now()).__name__ == "datetime" and isinstance(datetime.now(), datetime)
        threading.Thread(target=os.read, args=(os.pipe()[0], 1), daemon=True).start()
        sleep(0.01)
        print("woke while another thread was blocked in an unpatched call")
    """
    lines = run_script(source, "--fast").stdout.splitlines()
    assert lines.pop().startswith("woke")
    assert lines == ["a b a a b b", "False True", "951.0 951.0 951.0 951.0"]


def test_windows_work_without_a_display_and_run_their_timers(run_script):
    plotting = """
    import matplotlib
    matplotlib.use("TkAgg")
    from matplotlib.pyplot import figure, pause
    figure(), pause(500)
    print(matplotlib.get_backend(), round(time.time() - start))
    """
    result = run_script(WINDOW_SCRIPT + plotting, "--fast")
    assert result.stdout == "3 200 10\nagg 700\n"
    assert result.stderr.count("no display") == 1


@pytest.mark.skipif(not (shutil.which("xvfb-run") and find_spec("_tkinter")), reason="needs xvfb and tkinter")
def test_real_tk_timers_use_virtual_time(tmp_path):
    (path := tmp_path / "window.py").write_text(textwrap.dedent(WINDOW_SCRIPT))
    command = ["xvfb-run", "-a", sys.executable, "-m", "blockstep", "script", "--fast", path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert (result.stdout, result.stderr) == ("3 200 10\n", "")


def test_python_2_semantics_are_preserved(run_script):
    source = """
        import cPickle, csv, os, sys, Tkinter
        import numpy as np
        from sets import Set
        import tools
        sys.stdout = os.fdopen(sys.stdout.fileno(), 'w', 0)
        try:
            {}.keys()[0]
        except IndexError, error:
            print "caught",

        def half(n):
        \tn /= 2
                return n / 1

        print [half(n) for n in xrange(3, 5)], half(3.0), round(2.5), {1: 2}.has_key(1)
        print len(str(bytearray(3))), int(np.array([7])), cmp(1, 2), (lambda round: round(-1))(abs)
        with open("q.p", "w") as out:
            cPickle.dump(Set([4]), out)
        with file("r.csv", "wb") as out:
            csv.writer(out).writerow([1, "a"])
        print cPickle.load(open("q.p")), list(csv.reader(open("r.csv", "rb")))
    """
    package = {"tools/__init__.py": "import sibling", "tools/sibling.py": "print 'sibling',"}
    files = {"helper.py": source, "__init__.py": "", **package}
    lines = run_script("from helper import *", files=files).stdout.splitlines()
    assert lines == ["sibling caught [1, 2] 1.5 3.0 True", "3 7 -1 1", "{4} [['1', 'a']]"]


def test_binding_errors_are_reported_in_one_line(run_script):
    result = run_script("import MalmoPython\nMalmoPython.MissionSpec('<Mission>\\n<a></b>', True)", status=1)
    (line,) = result.stderr.splitlines()
    assert line.startswith("blockstep: The mission's XML is invalid: line 2")


def test_script_errors_show_the_python_traceback_and_a_hint(tmp_path):
    (faulty_script := tmp_path / "faulty.py").write_text("print(3 / 2)\nxrange(1)\nimport absent")
    command = [sys.executable, "-m", "blockstep", "script", faulty_script]
    python_result, blockstep_result, translated_result = (
        subprocess.run(arguments, capture_output=True, text=True, timeout=150)
        for arguments in ([sys.executable, faulty_script], command, [*command, "--python2"])
    )
    *trace, hint = blockstep_result.stderr.splitlines()
    assert (blockstep_result.returncode, trace) == (
        python_result.returncode,
        python_result.stderr.splitlines(),
    )
    assert hint.endswith("pass --python2.")
    assert (blockstep_result.stdout, translated_result.stdout) == ("1.5\n", "1\n")
    assert f"absent is a library, install it where blockstep is: {sys.executable}" in translated_result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.py"], "Cannot read missing.py"),
        (["--fast", "--client", "malmo://127.0.0.1:1", __file__], "--fast needs the engine"),
        (["--client=minerl://127.0.0.1", __file__], "AgentHost protocol"),
    ],
)
def test_invalid_usage_is_rejected(cli, arguments, cause):
    assert cause in cli("script", *arguments, status=2).stderr
