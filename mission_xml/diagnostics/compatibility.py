"""Detection of the dialects that accept a typed mission."""

from blockstep.mission_xml.dialects import DIALECT_TITLES, Dialect
from blockstep.mission_xml.elements.world import DrawingDecorator
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.syntax.layout import get_element_layout, iter_elements


def find_dialects(mission: Mission) -> tuple[Dialect, ...]:
    """Return the dialects that accept both the source text of `mission` and all its elements and values."""
    dialects = set(mission.source_dialects)
    # Skip drawings, which can be large and are valid in every dialect.
    decorators = (
        decorator for decorator in mission.decorators if not isinstance(decorator, DrawingDecorator)
    )
    for root in (mission.mod_settings, mission.generator, *decorators, mission.agent):
        for element in iter_elements(root):
            dialects &= element.dialects
            for field in get_element_layout(type(element)).restricted_fields:
                if (value := getattr(element, field.field_name)) != field.default:
                    dialects &= field.get_dialects(value)
    return tuple(dialect for dialect in DIALECT_TITLES if dialect in dialects)
