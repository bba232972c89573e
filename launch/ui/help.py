"""The formatter for `--help`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cyclopts.help import HelpPanel
    from rich.console import Console, ConsoleOptions


def render_help_panel(console: "Console", options: "ConsoleOptions", panel: "HelpPanel") -> None:
    """Render `panel` in the default style, rewrapping descriptions that span several docstring lines."""
    from cyclopts.help import DefaultFormatter
    from rich.text import Text

    for entry in panel.entries:
        text = getattr(entry.description, "primary_renderable", None)
        if isinstance(text, Text):
            text.plain = text.plain.replace("\n", " ")
    DefaultFormatter()(console, options, panel)
