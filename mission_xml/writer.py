"""Serialization of a typed mission to the XML of one dialect."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from blockstep.mission_xml.dialects import DIALECT_TITLES, NAMESPACE, Dialect
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.problems import MissionError, Problem
from blockstep.mission_xml.syntax.layout import FieldLayout, get_element_layout, get_verb_type
from blockstep.mission_xml.syntax.values import InvalidValueError


def write_mission(mission: Mission, dialect: Dialect = "malmo", *, one_line: bool = False) -> str:
    """Return `mission` as an indented XML document. Raise `MissionError` if it is invalid in `dialect`.

    With `one_line`, return only the Mission element, on one line, for use in a MissionInit.
    """
    writer = _MissionWriter(dialect, indent_step="" if one_line else "  ")
    writer.write_element(mission, "Mission", "", Mission, attributes=f' xmlns="{NAMESPACE}"')
    if one_line:
        return "".join(writer.lines)
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *writer.lines, ""])


class _MissionWriter:
    def __init__(self, dialect: Dialect, indent_step: str) -> None:
        self.lines: list[str] = []
        self._dialect = dialect
        self._indent_step = indent_step

    def write_element(
        self, element: Element, tag: str, indent: str, parent_type: type[Element], attributes: str = ""
    ) -> None:
        element_type = type(element)
        if self._dialect not in element_type.dialects:
            title = DIALECT_TITLES[self._dialect]
            raise _create_error(tag, f"{title} has no such element. Remove it, or use another client.")
        text = ""
        children = []
        try:
            for field in get_element_layout(element_type).fields:
                value = getattr(element, field.field_name)
                if value is None and field.default is None:
                    continue
                if field.value_type and field.location == "attribute":
                    if field.value_type.is_list:  # a list may be unhashable
                        attributes += _format_attribute(field, value, self._dialect)
                    else:
                        attributes += _format_attribute_cached(field, value, self._dialect)
                elif not _should_write(field, value, self._dialect):
                    continue
                elif field.value_type and field.location == "text":
                    text = field.value_type.format_value(value)
                else:
                    children.append((field, value))
            if not children:
                self.lines.append(indent + _format_leaf(tag, text, attributes))
                return
            self.lines.append(f"{indent}<{tag}{attributes}>")
            for field, value in children:
                values = value if field.is_repeated else (value,)
                self._write_children(field, values, indent + self._indent_step, element_type, parent_type)
            self.lines.append(f"{indent}</{tag}>")
        except InvalidValueError as error:
            raise _create_error(tag, f"{field.xml_name or field.field_name}: {error}") from None

    def _write_children(
        self,
        field: FieldLayout,
        values: Sequence[Any],
        indent: str,
        element_type: type[Element],
        parent_type: type[Element],
    ) -> None:
        """Write the `values` of one field of an `element_type`, which is a child of a `parent_type`."""
        if field.value_type:
            value_type = get_verb_type(parent_type) if field.is_repeated else field.value_type
            for value in values:
                self.lines.append(indent + _format_leaf(field.xml_name, value_type.format_value(value)))
            return
        if not values:
            if not field.is_wrapped:
                raise InvalidValueError("must not be empty. Add an entry, or remove the element.")
            self.lines.append(indent + _format_leaf(field.xml_name, ""))
            return
        if field.is_distinct and len(set(map(type, values))) < len(values):
            raise InvalidValueError("a handler type occurs twice. Merge the two handlers.")
        child_indent = indent
        if field.is_wrapped:
            self.lines.append(f"{indent}<{field.xml_name}>")
            child_indent += self._indent_step
        for child in values:
            tag = child.tag if field.is_wrapped else field.xml_name or child.tag
            if field.element_types.get(tag) is not type(child):
                raise InvalidValueError(f"{type(child).__name__} is not allowed here. See the field's type.")
            self.write_element(child, tag, child_indent, element_type)
        if field.is_wrapped:
            self.lines.append(f"{indent}</{field.xml_name}>")


def _should_write(field: FieldLayout, value: object, dialect: Dialect) -> bool:
    """Return whether `value` must appear in the XML. Raise if it must but `dialect` does not allow it."""
    is_default = value == field.default
    # Clients apply the default of an absent attribute, but treat an absent child as null.
    is_needed = field.is_required or (
        field.location == "child" and field.value_type and not field.is_repeated
    )
    if is_default and not is_needed:
        return False
    if dialect in field.get_dialects(value):
        return True
    if is_default:
        return False
    title = DIALECT_TITLES[dialect]
    raise InvalidValueError(f"{title} does not accept this value. Remove it, or use another client.")


def _format_attribute(field: FieldLayout, value: Any, dialect: Dialect) -> str:
    assert field.value_type
    if not _should_write(field, value, dialect):
        return ""
    return f' {field.get_xml_name(dialect)}="{field.value_type.format_value(value)}"'


# Drawings repeat their block types and coordinates.
_format_attribute_cached = lru_cache(maxsize=2048)(_format_attribute)


def _format_leaf(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{text}</{tag}>" if text else f"<{tag}{attributes}/>"


def _create_error(tag: str, message: str) -> MissionError:
    return MissionError(Problem(None, tag, message))
