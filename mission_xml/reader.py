"""Parsing of XML into a typed mission. A mission is valid if at least one dialect accepts all of it."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from blockstep.errors import UsageError
from blockstep.mission_xml.dialects import DIALECT_TITLES, NAMESPACE, Dialect
from blockstep.mission_xml.elements.base import ALL_DIALECTS, MINERL, Element
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.problems import (
    MissionError,
    Problem,
    describe_placeholder,
    quote_text,
    suggest_name,
)
from blockstep.mission_xml.syntax.document import (
    MAX_XML_BYTES,
    Node,
    get_line_number,
    get_local_name,
    parse_document,
)
from blockstep.mission_xml.syntax.layout import ElementLayout, FieldLayout, get_element_layout, get_verb_type
from blockstep.mission_xml.syntax.values import XML_WHITESPACE, InvalidValueError, ValueType

MAX_PROBLEMS = 50

_PREFIX = f"{{{NAMESPACE}}}"
_XSI = "http://www.w3.org/2001/XMLSchema-instance"
_SCHEMA_HINTS = (f"{{{_XSI}}}schemaLocation", f"{{{_XSI}}}noNamespaceSchemaLocation")


class DialectConstraint(NamedTuple):
    """A part of the XML that only some dialects accept."""

    dialects: frozenset[Dialect]
    node: Node
    subject: str  # how an error message refers to the part


@dataclass(frozen=True)
class ParsedMission:
    """A mission, with the source information that diagnostics need."""

    mission: Mission
    dialects: tuple[Dialect, ...]  # those that accept the source text
    nodes: dict[int, Node]  # the source node of each element of `mission`, by id(element)
    constraints: list[DialectConstraint]


def read_mission(path: str | os.PathLike[str]) -> Mission:
    """Read the mission file at `path`. Raise `MissionError` if it is invalid."""
    source = read_source(path)
    try:
        return parse_mission(source)
    except MissionError as error:
        raise MissionError(*error.problems, file=os.fspath(path)) from None


def parse_mission(source: bytes | str) -> Mission:
    """Parse a Mission, or the one inside a MissionInit. Raise `MissionError` if it is invalid."""
    return read_tree(parse_mission_node(source)).mission


def read_source(path: str | os.PathLike[str]) -> bytes:
    """Return the file's content. Read at most one byte past the size limit, which the parser enforces."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            return file.read(MAX_XML_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Pass a mission XML file.") from None


def parse_mission_node(source: bytes | str) -> Node:
    """Return the Mission node of `source`, without validating its content."""
    root = parse_document(source)
    node = root.find("{*}Mission") if get_local_name(root) == "MissionInit" else root
    if node is None or get_local_name(node) != "Mission":
        message = "This is not a mission. The root must be a Mission, or a MissionInit that contains one."
    elif node.tag != _PREFIX + "Mission":
        message = f'The namespace is missing or misspelled. Write xmlns="{NAMESPACE}".'
    else:
        return node
    raise MissionError(Problem(root.sourceline, get_local_name(root), message))


def read_tree(node: Node) -> ParsedMission:
    """Convert a Mission `node` to the typed model. Raise `MissionError` if it is invalid."""
    reader = _MissionReader()
    with suppress(_TooManyProblemsError):
        mission = reader.read_element(node, Mission, Mission)
        dialects = reader.resolve_dialects()
    if reader.problems:
        raise MissionError(*sorted(reader.problems, key=lambda problem: problem.line or 0))
    del reader.nodes[id(mission)]
    mission = replace(mission, source_dialects=frozenset(dialects))
    reader.nodes[id(mission)] = node
    return ParsedMission(mission, dialects, reader.nodes, reader.constraints)


class _TooManyProblemsError(Exception):
    pass


class _MissionReader:
    """A recursive reader that continues after a problem, so that it can report several."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.nodes: dict[int, Node] = {}
        self.constraints: list[DialectConstraint] = []
        # Attribute values that every dialect accepts, by field and text. Large drawings repeat them.
        self._value_cache: dict[tuple[FieldLayout, str], Any] = {}

    def read_element(self, node: Node, element_type: type[Element], parent_type: type[Element]) -> Any:
        """Return `node` as an `element_type`, or None if it has a problem."""
        layout = get_element_layout(element_type)
        initial_problem_count = len(self.problems)
        self._add_constraint(element_type.dialects, node, "This element")
        values = self._read_attributes(node, layout)
        if (text_field := layout.text_field) and text_field.value_type:
            values[text_field.field_name] = self._read_text(node, text_field, text_field.value_type)
        else:
            self._reject_text(node, must_be_empty=not layout.children)
            if len(node):
                values |= self._read_children(node, element_type, parent_type)
        if len(self.problems) == initial_problem_count:  # otherwise a missing field is probably misspelled
            self._check_required_fields(node, layout, values)
        if len(self.problems) > initial_problem_count:
            return None
        element = element_type(**values)
        self.nodes[id(element)] = node
        return element

    def resolve_dialects(self) -> tuple[Dialect, ...]:
        """Return the dialects that satisfy all constraints. If none does, report the closest one's errors."""
        violations = {
            dialect: [constraint for constraint in self.constraints if dialect not in constraint.dialects]
            for dialect in DIALECT_TITLES
        }
        closest = min(violations, key=lambda dialect: len(violations[dialect]))
        for allowed, node, subject in violations[closest]:
            titles = " and ".join(title for dialect, title in DIALECT_TITLES.items() if dialect in allowed)
            self._add_problem(
                node,
                f"{subject} is for {titles}, but the rest of the file is for {DIALECT_TITLES[closest]}. "
                "Use a single dialect.",
            )
        return tuple(dialect for dialect in DIALECT_TITLES if not violations[dialect])

    def _read_attributes(self, node: Node, layout: ElementLayout) -> dict[str, Any]:
        values = {}
        for name in node.attrib:  # items() would take quadratic time
            field = layout.attributes.get(name)
            if field is None or field.value_type is None:
                self._reject_attribute(node, name, layout.attributes)
                continue
            text = node.get(name, "")
            if (value := self._value_cache.get((field, text))) is None:
                value = self._parse_value(node, field, field.value_type, text, name)
            values[field.field_name] = value
            if field.minerl_name:
                dialects = MINERL if name == field.minerl_name else ALL_DIALECTS - MINERL
                self._add_constraint(dialects, node, f"The spelling {name!r}")
        return values

    def _read_children(
        self, node: Node, element_type: type[Element], parent_type: type[Element]
    ) -> dict[str, Any]:
        layout = get_element_layout(element_type)
        field_values: dict[FieldLayout, list[Any]] = {}
        seen_tags: set[str] = set()
        last_field_index = 0
        last_tag = ""
        for child in node:
            tag = self._validate_tag(child, layout.children)
            if tag is None:
                continue
            field = layout.children[tag]
            is_single = field.is_wrapped or not field.is_repeated
            if (field.is_distinct and tag in seen_tags) or (is_single and field in field_values):
                self._reject_duplicate(child, get_local_name(node))
            elif element_type.ordered:
                field_index = layout.fields.index(field)
                if field_index < last_field_index:
                    self._add_problem(child, f"This is out of order. Move it before {last_tag}.")
                elif field_index > last_field_index:
                    last_field_index = field_index
                    last_tag = tag
            seen_tags.add(tag)
            values = field_values.setdefault(field, [])
            if field.value_type:
                for name in child.attrib:
                    self._reject_attribute(child, name, ())
                value_type = get_verb_type(parent_type) if field.is_repeated else field.value_type
                values.append(self._read_text(child, field, value_type))
            elif field.is_wrapped:
                values += self._read_wrapped_children(child, field)
            else:
                self._add_constraint(field.dialects, child, "This element")
                values.append(self.read_element(child, field.element_types[tag], element_type))
        return {
            field.field_name: tuple(values) if field.is_repeated else values[0]
            for field, values in field_values.items()
        }

    def _read_wrapped_children(self, wrapper: Node, field: FieldLayout) -> list[Element]:
        for name in wrapper.attrib:
            self._reject_attribute(wrapper, name, ())
        self._reject_text(wrapper, must_be_empty=False)
        elements = []
        seen_tags = set()
        for child in wrapper:
            if tag := self._validate_tag(child, field.element_types):
                if field.is_distinct and tag in seen_tags:
                    self._reject_duplicate(child, field.xml_name)
                seen_tags.add(tag)
                elements.append(self.read_element(child, field.element_types[tag], Element))
        return elements

    def _read_text(self, node: Node, field: FieldLayout, value_type: ValueType) -> Any:
        """Return the value of `node`'s text. An empty element has the default, unless it is free text."""
        for child in node:
            self._validate_tag(child, ())
        has_default = not field.is_repeated and isinstance(field.default, int | float | str)
        if not node.text and has_default and (value_type.python_type is not str or value_type.one_of):
            self._add_constraint(field.dialects, node, "This element")
            return field.default
        return self._parse_value(node, field, value_type, node.text or "", "")

    def _parse_value(
        self, node: Node, field: FieldLayout, value_type: ValueType, text: str, attribute_name: str
    ) -> Any:
        """Return the value of `text`, or None if it is invalid. `attribute_name` is empty for text."""
        try:
            value = value_type.parse_text(text)
        except InvalidValueError as error:
            self._add_problem(node, f"{attribute_name}: {error}" if attribute_name else str(error))
            return None
        if (dialects := field.get_dialects(value)) != ALL_DIALECTS:
            subject = f"{attribute_name}={quote_text(text)}" if attribute_name else "This element"
            self._add_constraint(dialects, node, subject)
        elif attribute_name:
            self._value_cache[field, text] = value
        return value

    def _validate_tag(self, child: Node, allowed_tags: Collection[str]) -> str | None:
        """Return the tag of `child` if it is allowed and in Malmo's namespace. Otherwise report it."""
        tag = str(child.tag).removeprefix(_PREFIX)
        if tag in allowed_tags and tag != child.tag:
            return tag
        if get_local_name(child) in allowed_tags:
            fix = "It is in the wrong namespace: remove its xmlns."
        else:
            fix = suggest_name(tag, allowed_tags, "Move or remove it.")
        parent = child.getparent()
        parent_tag = get_local_name(child if parent is None else parent)
        self._add_problem(child, f"This is not allowed in {parent_tag}. {fix}")
        return None

    def _check_required_fields(self, node: Node, layout: ElementLayout, values: dict[str, Any]) -> None:
        for field in layout.required_fields:
            if field.field_name in values:
                continue
            if field.dialects != ALL_DIALECTS:
                self._add_constraint(ALL_DIALECTS - field.dialects, node, f"Omitting {field.xml_name!r}")
            elif field.location == "attribute":
                self._add_problem(node, f'An attribute is missing. Add {field.xml_name}="...".')
            else:
                tags = field.xml_name or " or ".join(field.element_types)
                self._add_problem(node, f"A child is missing. Add {tags}.")

    def _reject_duplicate(self, child: Node, parent_tag: str) -> None:
        self._add_problem(child, f"{parent_tag} already has one of these. Merge the two, or remove one.")

    def _reject_attribute(self, node: Node, name: str, allowed_names: Collection[str]) -> None:
        if name in _SCHEMA_HINTS:
            return
        if name.endswith("}schemaLocation"):
            message = f'The namespace of schemaLocation is misspelled. Write xmlns:xsi="{_XSI}".'
        else:
            fix = suggest_name(name, allowed_names, "Remove it.")
            message = f"There is no attribute {quote_text(name)}. {fix}"
        self._add_problem(node, message)

    def _reject_text(self, node: Node, *, must_be_empty: bool) -> None:
        texts = (node.text, *(child.tail for child in node)) if len(node) else (node.text,)
        for text in texts:
            if text and (content := text.strip(XML_WHITESPACE)):
                message = f"Unexpected text {quote_text(content)}. Remove it."
                self._add_problem(node, describe_placeholder(content) or message)
            elif text and must_be_empty and not len(node):
                self._add_problem(node, "This must be empty, without whitespace. Close it with '/>'.")

    def _add_constraint(self, dialects: frozenset[Dialect], node: Node, subject: str) -> None:
        if dialects != ALL_DIALECTS:
            self.constraints.append(DialectConstraint(dialects, node, subject))

    def _add_problem(self, node: Node, message: str) -> None:
        self.problems.append(Problem(get_line_number(node), get_local_name(node), message))
        if len(self.problems) == MAX_PROBLEMS:
            raise _TooManyProblemsError
