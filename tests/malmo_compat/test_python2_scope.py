"""Which modules of a Python 2 script are translated, and the hints for an untranslated script."""

import os
import subprocess
import sys
import textwrap

import pytest

HALF = "HALF = 1 / 2"


@pytest.fixture
def run_script(tmp_path):
    def run_script(files, *arguments, python_path=(), status=0):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        entries = filter(None, [*python_path, os.environ.get("PYTHONPATH")])
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(entries)}
        command = [sys.executable, "-m", "blockstep", "script", "project/main.py", *arguments]
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=150
        )
        assert result.returncode == status, result.stderr
        return result

    return run_script


def test_only_the_scripts_own_modules_are_translated(run_script):
    script_modules = ["project/beside", "project/package/__init__", "project/lib/added", "legacy/shared"]
    libraries = [
        *("libraries/on_path", "libraries/library/__init__", "project/vendor/on_inner_path"),
        *("project/.venv/src/editable", "project/local/site-packages/installed", "modern/added_library"),
    ]
    files = {f"{name}.py": HALF for name in script_modules + libraries}
    files |= {"project/.venv/pyvenv.cfg": "", "legacy/other.py": "print 'evidence'"}
    names = [name.removesuffix("/__init__").rpartition("/")[2] for name in script_modules + libraries]
    files["project/main.py"] = f"""
        import sys
        sys.path += ["project/lib", "legacy", "modern", "project/.venv/src", "project/local/site-packages"]
        for name in {names}:
            print __import__(name).HALF
    """
    result = run_script(files, python_path=["libraries", "project/vendor", "project"])
    assert result.stdout.split() == ["0"] * len(script_modules) + ["0.5"] * len(libraries)
    assert result.stderr.count("is not translated") == 1


def test_implicit_relative_imports_suggest_python2_and_then_work(run_script):
    files = {
        "project/main.py": "from package import agent",
        "project/package/__init__.py": "",
        "project/package/settings.py": "COUNT = 4",
        "project/package/commands.py": "COUNT = 5",  # Python 2's standard library also had this name
        "project/package/tools/__init__.py": "",
        "project/package/tools/saw.py": "COUNT = 6",
        "project/package/agent.py": """
            import os,settings, cPickle, commands
            import tools.saw, tools.saw as saw
            from settings import COUNT
            if True:
                import settings as renamed  # a comment
            counts = settings.COUNT, commands.COUNT, tools.saw.COUNT, saw.COUNT, COUNT, renamed.COUNT
            print(cPickle.loads(cPickle.dumps(counts)))
        """,
    }
    hint = run_script(files, status=1).stderr.splitlines()[-1]
    assert hint.endswith("pass --python2.")
    assert "agent.py imports settings" in hint
    assert run_script(files, "--python2").stdout == "(4, 5, 6, 6, 4, 4)\n"


def test_python2_syntax_in_a_package_suggests_python2(run_script):
    files = {"project/main.py": "from package import agent", "project/package/agent.py": "print 4"}
    assert run_script(files, status=1).stderr.endswith("pass --python2.\n")
