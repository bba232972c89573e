"""Collection of all diagnostics for a mission, from the limits, the fidelity tables and the other checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain

from blockstep.mission_xml.diagnostics import fidelity
from blockstep.mission_xml.diagnostics.block_states import find_invalid_states
from blockstep.mission_xml.diagnostics.client_defects import CRASHING_HANDLERS, find_client_defects
from blockstep.mission_xml.diagnostics.contents import MissionContents, get_block_names, get_item_names
from blockstep.mission_xml.diagnostics.fidelity import Diagnostic, Finding
from blockstep.mission_xml.diagnostics.formula_defects import find_formula_defects
from blockstep.mission_xml.diagnostics.missing_rules import find_missing_rules
from blockstep.mission_xml.diagnostics.pitfalls import find_pitfalls
from blockstep.mission_xml.diagnostics.unstable_blocks import FALLING_BLOCKS, LIQUIDS, find_instabilities
from blockstep.mission_xml.dialects import DIALECT_TITLES, Dialect
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.elements.decorators import AnimationDecorator, Parametric
from blockstep.mission_xml.elements.world import (
    BlockState,
    DrawBlock,
    DrawCuboid,
    DrawEntity,
    DrawingDecorator,
    DrawItem,
    FlatWorldGenerator,
)
from blockstep.mission_xml.limits import iter_limit_violations
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.problems import Problem, describe_placeholder, quote_text
from blockstep.mission_xml.syntax.document import Node, get_line_number, get_local_name
from blockstep.mission_xml.syntax.formula import parse_formula
from blockstep.mission_xml.syntax.layout import FieldLayout, get_element_layout, iter_elements
from blockstep.mission_xml.syntax.superflat import parse_superflat

_UNSUPPORTED_FIX = "Remove it, or run on a real client with --client."
_ITEM_AND_BLOCK_DIFFERENCES = fidelity.ITEM_DIFFERENCES | fidelity.BLOCK_DIFFERENCES
_MULTIPLE_AGENTS = Diagnostic("unsupported", "The engine runs one agent, not several.")
_MIN_LAKE_LAYER_COUNT = 5  # the game generates no lakes in shallower ground


def find_problems(mission: Mission, nodes: Mapping[int, Node]) -> list[Problem]:
    """Return each difference between the engine and the game once, at the first element that has it.

    `nodes` maps id(element) to its source node. It is empty if `mission` was not parsed from text.
    """
    elements = list(iter_elements(mission))
    for element, message in iter_limit_violations(elements):  # further analysis could take too long
        return [create_problem(nodes.get(id(element)), element.tag, Diagnostic("unsupported", message), ())]
    elements = list(_skip_repeated_shapes(elements))
    contents = MissionContents(mission, elements)
    problems: dict[tuple[str, Diagnostic], Problem] = {}
    for element, diagnostic, child_tag in _iter_findings(contents, elements):
        key = element.tag if element.tag in fidelity.HANDLERS else child_tag, diagnostic
        if diagnostic.level != "exact" and key not in problems:
            node = nodes.get(id(element))
            if node is not None and child_tag:
                node = next(node.iterchildren("{*}" + child_tag), node)
            problems[key] = create_problem(node, child_tag or element.tag, diagnostic, contents.dialects)
    return sorted(
        problems.values(), key=lambda problem: (problem.severity != "unsupported", problem.line or 0)
    )


def create_problem(
    node: Node | None, tag: str, diagnostic: Diagnostic, dialects: Sequence[Dialect]
) -> Problem:
    """Return `diagnostic` located at `node`, or at `tag` if there is none. `dialects` are the mission's."""
    assert diagnostic.level != "exact"
    clients = tuple(dialect for dialect in dialects if dialect in diagnostic.clients)
    message = diagnostic.message
    if clients:
        message += f" Affects {', '.join(DIALECT_TITLES[client] for client in clients)}."
    if node is None:
        return Problem(None, tag, message, diagnostic.level, clients)
    return Problem(get_line_number(node), get_local_name(node), message, diagnostic.level, clients)


def _iter_findings(
    contents: MissionContents, elements: Sequence[Element]
) -> Iterator[tuple[Element, Diagnostic, str]]:
    """Yield each element with a diagnostic, and the tag of the child that causes it or an empty string."""
    mission = contents.mission
    for element, diagnostic in _find_world_differences(mission):
        yield element, diagnostic, ""
    if len(mission.agents) > 1:
        yield mission.agents[1], _append_fix(_MULTIPLE_AGENTS), ""
    for element in elements:
        for diagnostic in _diagnose_element(element):
            yield element, diagnostic, ""
        for diagnostic, child_tag in _diagnose_settings(element):
            yield element, diagnostic, child_tag
    for element, diagnostic in _find_conditional_differences(contents, elements):
        yield element, diagnostic, ""


def _find_conditional_differences(
    contents: MissionContents, elements: Sequence[Element]
) -> Iterator[Finding]:
    """Yield the findings that depend on several parts of the mission, or on the clients that accept it."""
    for element, diagnostic in chain(
        chain.from_iterable(map(find_invalid_states, elements)),
        find_formula_defects(contents.mission),
        find_client_defects(contents),
        find_missing_rules(contents),
        find_pitfalls(contents),
    ):
        if diagnostic.clients and diagnostic.clients.isdisjoint(contents.dialects):
            continue
        # `check` removes MineRL 0.4 from the dialects of such a mission, so its result applies to Malmo.
        is_avoidable = diagnostic in CRASHING_HANDLERS.values() and "malmo" in contents.dialects
        yield element, diagnostic._replace(level="warning") if is_avoidable else diagnostic


def _skip_repeated_shapes(elements: Sequence[Element]) -> Iterator[Element]:
    """Omit the blocks and cuboids whose block state has already occurred, since they add no diagnostic."""
    seen_states = set()
    for element in elements:
        if isinstance(element, (DrawBlock, DrawCuboid)):
            if (state := (element.type, element.variant, element.face)) in seen_states:
                continue
            seen_states.add(state)
        yield element


def _diagnose_settings(element: Element) -> Iterator[tuple[Diagnostic, str]]:
    """Yield a diagnostic for each inexact field, with its child tag, or an empty string for an attribute."""
    for field, diagnostic in _get_settings(type(element)):
        value = getattr(element, field.field_name)
        if value == field.default or (diagnostic.when and not diagnostic.when(value)):
            continue
        if field.location == "child":
            yield _append_fix(diagnostic), field.xml_name or value.tag
        else:
            yield _append_fix(diagnostic).with_detail(field.xml_name), ""


def _diagnose_element(element: Element) -> Iterator[Diagnostic]:
    if diagnostic := fidelity.HANDLERS.get(element.tag):
        yield _append_fix(diagnostic)
    seed = getattr(element, "seed", None)
    if isinstance(seed, str) and (message := describe_placeholder(seed)):
        yield Diagnostic("approximate", f"seed: {message}")  # the game accepts any text as a seed
    match element:
        case Parametric():
            yield from _diagnose_formula_syntax(element)
        case AnimationDecorator():
            if any(isinstance(child, DrawItem | DrawEntity) for child in iter_elements(element)):
                yield fidelity.ANIMATED_ENTITIES
        case DrawEntity(type=name):
            yield from _look_up_differences((name,), fidelity.ENTITY_DIFFERENCES)
    yield from _look_up_differences(get_block_names(element), fidelity.BLOCK_DIFFERENCES)
    yield from _look_up_differences(get_item_names(element), _ITEM_AND_BLOCK_DIFFERENCES)


def _diagnose_formula_syntax(motion: Parametric) -> Iterator[Diagnostic]:
    for axis, formula in zip("xyz", (motion.x, motion.y, motion.z), strict=True):
        try:
            parse_formula(formula)
        except ValueError as error:
            yield Diagnostic("unsupported", f"{axis}: {describe_placeholder(formula) or error}")


def _append_fix(diagnostic: Diagnostic) -> Diagnostic:
    """Return `diagnostic` without its condition, and with the generic fix if it is unsupported."""
    fix = f" {_UNSUPPORTED_FIX}" if diagnostic.level == "unsupported" else ""
    return Diagnostic(diagnostic.level, diagnostic.message + fix)


def _look_up_differences(names: Sequence[str], table: Mapping[str, frozenset[str]]) -> Iterator[Diagnostic]:
    for name in names:
        if message := next((message for message, subjects in table.items() if name in subjects), ""):
            yield Diagnostic("approximate", f"{name}: {message}")


def _find_settings(element_type: type[Element]) -> list[tuple[FieldLayout, Diagnostic]]:
    """Return the fields of `element_type` that have an entry in `fidelity.SETTINGS`, with that entry."""
    return [
        (field, diagnostic)
        for field in get_element_layout(element_type).fields
        for base in element_type.__mro__
        if (diagnostic := fidelity.SETTINGS.get(f"{base.__name__}.{field.field_name}"))
    ]


_get_settings: Callable[..., list[tuple[FieldLayout, Diagnostic]]] = cache(_find_settings)


def _find_world_differences(mission: Mission) -> Iterator[Finding]:
    generator = mission.generator
    if not isinstance(generator, FlatWorldGenerator):
        return
    world = parse_superflat(generator.generator_string)
    if world.invalid_part is not None:
        cause = (
            f"{quote_text(world.invalid_part)} is invalid, so the default flat world is used, as in the game."
        )
        fix = describe_placeholder(generator.generator_string) or "Use the form '3;7,2*3,2;1;'."
        yield generator, Diagnostic("approximate", f"generatorString: {cause} {fix}")
    # Structures are not reported, since the game generates none in Malmo's flat worlds either.
    has_lakes = world.features & {"lake", "lava_lake"} and len(world.layers) >= _MIN_LAKE_LAYER_COUNT
    if has_lakes or "decoration" in world.features:
        yield generator, fidelity.FLAT_FEATURES
    drawings = mission.find_all(DrawingDecorator)
    shapes = [shape for drawing in drawings for shape in drawing.objects if isinstance(shape, BlockState)]
    for instability in find_instabilities(world.layers, shapes, mission.agent.start.placement):
        names = FALLING_BLOCKS if instability == "falling" else LIQUIDS
        element = next((shape for shape in shapes if shape.type in names), generator)
        yield element, fidelity.INSTABILITIES[instability]
