"""The mapping from an element's fields to XML, derived once per class from its annotations."""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, Field, dataclass, fields
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from blockstep.mission_xml.dialects import Dialect
from blockstep.mission_xml.elements.base import (
    ALL_DIALECTS,
    MINERL,
    AgentHandler,
    Element,
    OneOf,
    OnlyIn,
    WrappedIn,
    XmlName,
)
from blockstep.mission_xml.syntax.values import ValueType


@dataclass(eq=False)
class FieldLayout:
    """The XML representation of one field of an element."""

    field_name: str
    location: Literal["attribute", "child", "text"]
    xml_name: str  # of the attribute, child or wrapper; empty if the children use their own tags
    minerl_name: str  # the name in MineRL's dialects, if it differs
    default: Any
    is_required: bool
    is_repeated: bool
    is_distinct: bool
    is_wrapped: bool
    value_type: ValueType | None  # None if the field contains elements
    element_types: dict[str, type[Element]]  # by tag; empty if the field contains scalars
    dialects: frozenset[Dialect]  # those that have the field
    restrictions: list[OnlyIn]  # those that apply only to some values

    def get_xml_name(self, dialect: Dialect) -> str:
        return self.minerl_name if self.minerl_name and dialect in MINERL else self.xml_name

    def get_dialects(self, value: object) -> frozenset[Dialect]:
        """Return the dialects that accept `value` for this field."""
        dialects = self.dialects
        for restriction in self.restrictions:
            if restriction.when and restriction.when(value):
                dialects &= restriction.dialects
        return dialects


class ElementLayout:
    """The field layouts of an element class, indexed for the reader and the writer."""

    def __init__(self, element_type: type[Element]) -> None:
        self.fields = [
            _create_field_layout(element_type, field)
            for field in fields(element_type)  # type: ignore[arg-type]
            if field.compare  # a field that equality ignores is not part of the XML
        ]
        self.restricted_fields = [
            field for field in self.fields if field.restrictions or field.dialects != ALL_DIALECTS
        ]
        self.required_fields = [field for field in self.fields if field.is_required]
        self.element_fields = [field for field in self.fields if field.element_types]
        self.text_field = next((field for field in self.fields if field.location == "text"), None)
        self.attributes = {
            name: field
            for field in self.fields
            if field.location == "attribute"
            for name in filter(None, (field.xml_name, field.minerl_name))
        }
        self.children = {
            tag: field
            for field in self.fields
            if field.location == "child"
            for tag in ([field.xml_name] if field.xml_name else field.element_types)
        }


def _create_verb_type(handler_type: type[Element]) -> ValueType:
    """Return the value type of the `ModifierList` entries inside a `handler_type`."""
    return ValueType(str, [OneOf(f"command of {handler_type.tag}", getattr(handler_type, "verbs", ()))])


get_element_layout: Callable[..., ElementLayout] = cache(ElementLayout)
get_verb_type: Callable[..., ValueType] = cache(_create_verb_type)


def iter_elements(element: Element) -> Iterator[Element]:
    """Yield `element` and all its descendants, in document order."""
    yield element
    for field in get_element_layout(type(element)).element_fields:
        if value := getattr(element, field.field_name):
            for child in value if field.is_repeated else (value,):
                yield from iter_elements(child)


def _create_field_layout(element_type: type[Element], field: Field[Any]) -> FieldLayout:
    metadata: list[Any] = []
    types = list(_iter_annotation_types(field.type, metadata))
    contains_elements = issubclass(types[0], Element)
    is_child = contains_elements or "child" in metadata or "repeated" in metadata
    is_repeated = tuple in metadata and (contains_elements or "repeated" in metadata)

    override = next((item for item in metadata if isinstance(item, XmlName)), None)
    wrapped_in = next((item for item in metadata if isinstance(item, WrappedIn)), None)
    if override:
        xml_name = override.name
    elif wrapped_in:
        xml_name = wrapped_in.wrapper
    elif contains_elements and "child" not in metadata:
        xml_name = ""
    else:
        xml_name = _to_camel_case(field.name, capitalize=is_child and not element_type.camel_case)

    if types == [AgentHandler]:
        types = [handler for family in AgentHandler.__subclasses__() for handler in family.__subclasses__()]
    value_type = None
    element_types = {}
    if contains_elements:
        element_types = {child.tag if wrapped_in else xml_name or child.tag: child for child in types}
    else:
        value_type = ValueType(types[0], metadata, is_list=tuple in metadata and not is_repeated)

    restrictions = [item for item in metadata if isinstance(item, OnlyIn)]
    return FieldLayout(
        field_name=field.name,
        location="child" if is_child else "text" if "text" in metadata else "attribute",
        xml_name=xml_name,
        minerl_name=override.in_minerl if override else "",
        default=field.default,
        is_required=field.default is MISSING or "required" in metadata,
        is_repeated=is_repeated,
        is_distinct="distinct" in metadata,
        is_wrapped=wrapped_in is not None,
        value_type=value_type,
        element_types=element_types,
        dialects=ALL_DIALECTS.intersection(*(item.dialects for item in restrictions if not item.when)),
        restrictions=[item for item in restrictions if item.when],
    )


def _to_camel_case(snake_case_name: str, capitalize: bool) -> str:
    first_word, *other_words = snake_case_name.split("_")
    return (first_word.title() if capitalize else first_word) + "".join(map(str.title, other_words))


def _iter_annotation_types(annotation: Any, metadata: list[Any]) -> Iterator[Any]:
    """Yield the classes in `annotation`, and append its markers and constraints to `metadata`."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        metadata += arguments[1:]
        yield from _iter_annotation_types(arguments[0], metadata)
    elif origin is tuple:
        metadata.append(tuple)
        yield from _iter_annotation_types(arguments[0], metadata)
    elif origin in (Union, UnionType):
        for argument in arguments:
            yield from _iter_annotation_types(argument, metadata)
    elif origin is Literal:
        metadata.append(OneOf("choice", arguments))
        yield str
    elif annotation is not NoneType:
        yield annotation
