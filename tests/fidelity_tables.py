"""Generates the tables in docs/missions.md. Run this file to update them."""

from pathlib import Path

from blockstep.mission_xml import limits
from blockstep.mission_xml.diagnostics import (
    block_states,
    client_defects,
    fidelity,
    formula_defects,
    missing_rules,
    pitfalls,
)
from blockstep.mission_xml.dialects import DIALECT_TITLES
from blockstep.mission_xml.syntax import document

PAGE_PATH = Path(__file__).parents[1] / "docs" / "missions.md"
MARKER = "<!-- The rest of this page is written by tests/fidelity_tables.py. -->\n"
LEVELS = ["exact", "cosmetic", "approximate", "unsupported"]


def format_tables():
    world_diagnostics = [fidelity.FLAT_FEATURES, fidelity.ANIMATED_ENTITIES, *fidelity.INSTABILITIES.values()]
    return "".join(
        [
            _format_table(
                "Handlers", "Handlers | Level | Difference", _group_by_diagnostic(fidelity.HANDLERS)
            ),
            _format_table(
                "Settings",
                "Fields of the typed mission | Level | Difference",
                _group_by_diagnostic(fidelity.SETTINGS)
                + [
                    ("The drawn world", diagnostic.level, diagnostic.message)
                    for diagnostic in world_diagnostics
                ],
            ),
            _format_differences("Blocks", fidelity.BLOCK_DIFFERENCES),
            _format_differences("Items", fidelity.ITEM_DIFFERENCES),
            _format_differences("Entities", fidelity.ENTITY_DIFFERENCES),
            _format_table("Missing game rules", "Condition | Subjects | Difference", _list_missing_rules()),
            _format_table(
                "Client defects",
                "Clients | Diagnostic",
                _list_diagnostics(client_defects, block_states, formula_defects),
            ),
            _format_table("Warnings", "Clients | Warning", _list_diagnostics(pitfalls)),
            _format_table("Limits", "Quantity | Maximum", _list_limits()),
        ]
    )


def _list_missing_rules():
    conditions = {
        "The agent starts inside it or can teleport, or there is an animation": (
            missing_rules.SUFFOCATION_RULES
        ),
        "The agent can dig, and items are observed or counted": missing_rules.DROP_RULES,
        "The agent has the `attack` key": missing_rules.BREAKING_RULES,
        "The agent has the `attack` or `use` key": missing_rules.SHEARING_RULES,
        "The agent has the `use` key": missing_rules.ITEM_USE_RULES,
        "The agent can take damage": missing_rules.DURABILITY_RULES,
        "The agent can `craft`": missing_rules.FUEL_RULES,
    }
    rows = [
        (condition, ", ".join(sorted(names)), message)
        for condition, table in conditions.items()
        for message, names in table.items()
    ]
    return [
        *rows,
        (
            "The agent can mine it, and its stats are observed",
            "ores except iron and gold",
            missing_rules.NO_EXPERIENCE.message,
        ),
        ("The world has no log", "leaves, leaves2", missing_rules.NO_DECAY.message),
        ("The agent can gain items and select them", "any item", missing_rules.NO_HOTBAR_ACTION.message),
    ]


def _list_diagnostics(*modules):
    rows = (
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, fidelity.Diagnostic)
    )
    return [
        (
            ", ".join(title for dialect, title in DIALECT_TITLES.items() if dialect in row.clients) or "All",
            row.message,
        )
        for row in rows
    ]


def _list_limits():
    return [
        ("File size", f"{document.MAX_XML_BYTES >> 20} MiB"),
        ("One attribute or text", f"{document.MAX_VALUE_LENGTH:,} characters"),
        ("Nesting", f"{document.MAX_DEPTH} levels"),
        ("Drawn blocks, counting overlaps repeatedly", f"{limits.MAX_DRAWN_BLOCKS:,}"),
        ("Sections of 16x16x16 blocks that contain drawn blocks", f"{limits.MAX_DRAWN_SECTIONS:,}"),
        ("Blocks in lines", f"{limits.MAX_LINE_BLOCKS:,}"),
        ("Blocks in animations", f"{limits.MAX_ANIMATED_BLOCKS:,}"),
        ("A reward for a mission's end", f"{limits.MAX_END_REWARD:g}"),
        ("Any other number except a time", f"{limits.MAX_NUMBER:g}"),
        ("A seed", f"{limits.MAX_SEED_LENGTH} characters"),
        ("Distance from the origin", f"{limits.MAX_COORDINATE:,} blocks"),
        ("Maze cells", f"{limits.MAX_MAZE_CELLS:,}"),
        ("Side of a maze", f"{limits.MAX_MAZE_SIDE:,} cells"),
        ("Mobs and items drawn", f"{limits.MAX_ENTITIES:,}"),
        ("Mobs and dropped stacks at one time", f"{limits.MAX_LIVE_ENTITIES:,}"),
        ("Blocks rewarded with `oncePerBlock` in an episode", f"{limits.MAX_VISITED_BLOCKS:,}"),
        ("A drawn entity's velocity", f"{limits.MAX_ENTITY_SPEED} blocks per tick along each axis"),
        ("Objects in a container", "Its slot count: 27, or 9 in a dispenser or dropper, or 5 in a hopper"),
        ("ChatMatch elements", f"{limits.MAX_CHAT_MATCHES:,}"),
        ("Reward dimensions", f"{limits.MAX_REWARD_DIMENSIONS}"),
        ("An agent's quit handlers", f"{limits.MAX_QUIT_HANDLERS}"),
        ("Blocks in an observed grid", f"{limits.MAX_GRID_BLOCKS:,}"),
        ("Side of a frame", f"{limits.MAX_FRAME_SIDE:,} pixels"),
    ]


def _group_by_diagnostic(rows):
    groups = {}
    for name, row in sorted(rows.items(), key=lambda item: LEVELS.index(item[1].level)):
        family = next((word for word in ("Observation", "Reward", "Quit", "Command") if word in name), "")
        groups.setdefault((row.level, row.message, "" if row.message else family), []).append(name)
    return [(", ".join(names), level, message) for (level, message, _), names in groups.items()]


def _format_differences(title, table):
    rows, listed_names = [], set()
    for message, names in table.items():
        rows.append((", ".join(sorted(names - listed_names)), message))
        listed_names |= names
    return _format_table(title, f"{title} that make a mission approximate | Difference", rows)


def _format_table(title, header, rows):
    separator = "---|" * (header.count("|") + 1)
    return f"\n## {title}\n\n| {header} |\n|{separator}\n" + "".join(
        f"| {' | '.join(row)} |\n" for row in rows
    )


if __name__ == "__main__":
    PAGE_PATH.write_text(PAGE_PATH.read_text().partition(MARKER)[0] + MARKER + format_tables())
