"""Checks that the manual's example commands parse and that its links resolve."""

import re
import shlex
from pathlib import Path

import pytest

from blockstep.launch.cli import COMMAND_SUMMARIES, app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def iter_example_commands(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for line in re.findall(r"^(?:\S+ )?blockstep ([^>\n]*)", block.replace("\\\n", ""), re.MULTILINE):
            yield [argument for argument in shlex.split(line, comments=True) if argument != "$budget"]


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_example_commands_parse():
    examples = [arguments for page in PAGES for arguments in iter_example_commands(page)]
    assert len(examples) > len(COMMAND_SUMMARIES)
    for arguments in examples:
        app.parse_args(arguments, exit_on_error=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)"#]*)#?([^)"]*)', page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in get_anchors(target), f"{name}#{anchor}"
