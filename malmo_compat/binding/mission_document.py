"""Editing operations on a mission's XML. Scripts edit XML, not the typed model, since it may be invalid."""

from copy import deepcopy
from numbers import Integral, Real

from lxml import etree

from blockstep.malmo_compat.binding.enums import BindingError
from blockstep.mission_xml.dialects import NAMESPACE
from blockstep.mission_xml.model import About, AgentSection, Mission, ServerHandlers, ServerSection
from blockstep.mission_xml.problems import MissionError
from blockstep.mission_xml.syntax.document import Node, format_decimal, get_local_name, parse_document
from blockstep.mission_xml.syntax.layout import get_element_layout

_NAMESPACES = {None: NAMESPACE, "xsi": "http://www.w3.org/2001/XMLSchema-instance"}
_ORDERED_TYPES = {
    element_type.tag: element_type
    for element_type in (Mission, About, ServerSection, ServerHandlers, AgentSection)
}


def parse_editable_document(xml: str | bytes, validate: bool) -> "etree._ElementTree":
    """Parse `xml` into Malmo's namespace, keeping its comments and dropping whitespace-only text."""
    try:
        parsed = parse_document(xml, keep_comments=True)
    except MissionError as error:
        raise BindingError(f"The mission's XML is invalid: {error}") from None
    if get_local_name(parsed) != "Mission":
        raise BindingError(
            f"The mission's XML is invalid: its root is {get_local_name(parsed)}, not Mission."
        )
    namespace = etree.QName(parsed).namespace
    if validate and namespace != NAMESPACE:
        raise BindingError(f'The mission\'s namespace is missing or misspelt. Use xmlns="{NAMESPACE}".')
    root = etree.Element(
        _qualify_tag("Mission"), dict(parsed.items()), nsmap={**parsed.nsmap, None: NAMESPACE}
    )
    root.extend(parsed)
    for comment in reversed(list(parsed.itersiblings(preceding=True))):
        root.addprevious(comment)
    for comment in reversed(list(parsed.itersiblings())):
        root.addnext(comment)
    for node in root.iter("*"):
        if etree.QName(node).namespace == namespace:
            node.tag = _qualify_tag(get_local_name(node))
        if len(node) and node.find("*") is None:  # comments split the value: join it in `text`
            node.text = (node.text or "") + "".join(comment.tail or "" for comment in node)
            for comment in node:
                comment.tail = None
        node.text = _drop_blank_text(node.text)
    for node in root.iter():
        node.tail = _drop_blank_text(node.tail)
    return root.getroottree()


def copy_for_sending(root: Node) -> Node:
    """Return a copy of the mission as a client receives it: without comments or root attributes."""
    mission = etree.Element(root.tag, nsmap=_NAMESPACES)
    mission.extend(deepcopy(root))
    etree.strip_elements(mission, etree.Comment, with_tail=False)
    return mission


def find_element(parent: Node, path: str) -> Node | None:
    """Return the element at `path`, following the first child with each name."""
    name, _, rest = path.partition("/")
    child = parent.find(_qualify_tag(name))
    return find_element(child, rest) if rest and child is not None else child


def find_children(parent: Node, name: str) -> list[Node]:
    return parent.findall(_qualify_tag(name))


def set_element(parent: Node, path: str, text: object = None, /, **attributes: object) -> Node:
    """Set the text and attributes of the element at `path`, creating it if necessary, and return it."""
    for name in path.split("/"):
        child = find_element(parent, name)
        parent = add_child(parent, name) if child is None else child
    return _set_content(parent, text, attributes)


def add_child(parent: Node, name: str, text: object = None, /, **attributes: object) -> Node:
    """Insert a child at the last position that the schema allows. The official binding always appends."""
    child = etree.SubElement(parent, _qualify_tag(name))
    if element_type := _ORDERED_TYPES.get(get_local_name(parent)):
        layout = get_element_layout(element_type)
        ranks = {tag: layout.fields.index(field_layout) for tag, field_layout in layout.children.items()}
        next_sibling = next(
            (sibling for sibling in parent if ranks.get(get_local_name(sibling), 0) > ranks[name]), None
        )
        if next_sibling is not None:
            next_sibling.addprevious(child)
    return _set_content(child, text, attributes)


def _drop_blank_text(text: str | None) -> str | None:
    return text if text and text.strip() else None


def _set_content(node: Node, text: object, attributes: dict[str, object]) -> Node:
    if text is not None:
        node.text = _format_value(text)
    for name, value in attributes.items():
        node.set(name, _format_value(value))
    return node


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Real) and not isinstance(value, Integral):
        return format_decimal(float(value)).removesuffix(".0")
    return value.decode() if isinstance(value, bytes) else str(value)


def _qualify_tag(name: str) -> str:
    return f"{{{NAMESPACE}}}{name}"
