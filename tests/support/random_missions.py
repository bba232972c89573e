"""A generator of random valid missions, driven by the model's field declarations, and an XML mutator."""

import copy
import re

from lxml import etree

from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.syntax.layout import get_element_layout, get_verb_type

TEXTS = ["", "plain", " spaced  out ", '<a href="x">&amp;\'</a>', "two\r\nlines\t", "грязь ⛏"]
EDGE_CASE_VALUES = [
    *("", " ", "0", "1", "-1", "+2", " 3 ", "1.0", ".5", "5.", "1e3", "1,5", "1_0", "٣"),
    *("40", "64", "65", "91"),
    *("-361", "24000", "2147483648", "true", "True", " false ", "stone", " stone", "stone  dirt", "Stone"),
    *("apple", "Pig", "Boat", "RED", "oak", "random", "a b", "9a", "fixed_surface", "craftNearby", "move"),
]


def create_random_mission(rng, dialect, complete=False):
    """Return a random mission. If `complete`, it has every optional field and every allowed child type."""
    return MissionGenerator(rng, dialect, complete).generate_element(Mission, Mission)


class MissionGenerator:
    pattern_candidates = ("random", "12", "turnbased", "floor_3x3", "00ff7F")

    def __init__(self, rng, dialect, complete=False):
        self.rng = rng
        self.dialect = dialect
        self.complete = complete

    def generate_element(self, element_type, parent):
        values = {
            field.field_name: self.generate_field(field, element_type, parent)
            for field in get_element_layout(element_type).fields
            if self.dialect in field.dialects
            and (field.is_required or self.complete or self.rng.random() < 0.6)
        }
        return element_type(**values)

    def generate_field(self, field, owner, parent):
        while True:
            if self.dialect in field.get_dialects(value := self._generate_candidate(field, owner, parent)):
                return value

    def _generate_candidate(self, field, owner, parent):
        rng = self.rng
        if field.value_type and (field.is_repeated or field.value_type.is_list):
            value_type = get_verb_type(parent) if field.is_repeated else field.value_type
            return tuple(self._generate_value(value_type, field) for _ in range(rng.randrange(3)))
        if field.value_type:
            return self._generate_value(field.value_type, field)
        element_types = [
            element_type
            for _, element_type in sorted(field.element_types.items())
            if self.dialect in element_type.dialects
        ]
        if not field.is_repeated:
            return self.generate_element(rng.choice(element_types), owner)
        count = rng.randint(1, max(2, len(element_types) // 4))
        chosen = (
            rng.sample(element_types, count) if field.is_distinct else rng.choices(element_types, k=count)
        )
        return tuple(
            self.generate_element(element_type, owner)
            for element_type in (element_types if self.complete else chosen)
        )

    def _generate_value(self, value_type, field):
        if value_type.one_of:
            return self.rng.choice(value_type.one_of.names)
        if value_type.matching:
            pattern = value_type.matching.pattern
            return self.rng.choice([text for text in self.pattern_candidates if re.fullmatch(pattern, text)])
        if value_type.python_type is str:
            return self.generate_text(field)
        if value_type.python_type is bool:
            return self.rng.random() < 0.5
        return self.generate_number(value_type)

    def generate_text(self, field):
        return self.rng.choice(TEXTS)

    def generate_number(self, value_type):
        rng = self.rng
        low = max(value_type.low, -1000)
        high = min(value_type.high, 100_000)
        interior_value = (
            rng.randint(low, high) if value_type.python_type is int else round(rng.uniform(low, high), 7)
        )
        return rng.choice([low, high, interior_value])


def mutate_xml(root, rng):
    """Apply one random mutation to `root`, which may invalidate it, and return a description of it."""
    nodes = list(root.iter(etree.Element))
    node, other = rng.choice(nodes[1:]), rng.choice(nodes[1:])
    mutation = rng.choice(
        [
            "remove",
            "duplicate",
            "move",
            "rename",
            "add_child",
            "text",
            "unset",
            "set",
            "set",
            "copy_attribute",
        ]
    )
    description = f"{mutation} {etree.QName(node).localname} (line {node.sourceline})"
    if mutation == "remove":
        node.getparent().remove(node)
    elif mutation == "duplicate":
        node.addnext(copy.deepcopy(node))
    elif mutation == "move":
        node.getparent().insert(0, node)
    elif mutation == "rename":
        node.tag = other.tag
    elif mutation == "add_child":
        node.append(copy.deepcopy(other))
    elif mutation == "copy_attribute" and other.attrib:
        node.set(*rng.choice(other.items()))
    elif mutation == "unset" and node.attrib:
        del node.attrib[rng.choice(node.keys())]
    elif mutation == "set" and node.attrib:
        node.set(rng.choice(node.keys()), rng.choice(EDGE_CASE_VALUES))
    else:
        node.text = rng.choice(EDGE_CASE_VALUES)
    return f"{description}: {node.attrib} {node.text!r}"
