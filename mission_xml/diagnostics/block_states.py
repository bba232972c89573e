"""Block variants and faces that the schema allows, but that make Minecraft throw an exception."""

from collections.abc import Iterator

from blockstep.mission_xml.diagnostics.contents import get_block_names, get_item_names
from blockstep.mission_xml.diagnostics.fidelity import Diagnostic, Finding, select_names
from blockstep.mission_xml.dialects import MALMO_MOD_DIALECTS
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.elements.world import DrawSphere
from blockstep.mission_xml.names import BLOCKS, FACES, FLOWERS, ITEMS, RAIL_SHAPES, WOODS

INVALID_STATE = Diagnostic(
    "approximate",
    "Minecraft throws on a variant or face that the block's type excludes, such as acacia on log. "
    "The rest of a DrawingDecorator is then not drawn, and elsewhere the mission fails to start. "
    "The engine uses the block's default.",
    clients=MALMO_MOD_DIALECTS,
)

# For each block: the variants that it lacks, and the block that has them.
_EXCLUDED_VARIANTS = {
    "log": (WOODS[4:], "log2"),
    "log2": (WOODS[:4], "log"),
    "leaves": (WOODS[4:], "leaves2"),
    "leaves2": (WOODS[:4], "leaves"),
    "red_flower": (FLOWERS[:1], "yellow_flower"),
    "yellow_flower": (FLOWERS[1:], "red_flower"),
} | dict.fromkeys(("golden_rail", "detector_rail", "activator_rail"), (RAIL_SHAPES[2:6], "rail"))

_HORIZONTAL = ("NORTH", "SOUTH", "WEST", "EAST")
# The valid faces of each block that has a facing.
ALLOWED_FACES = (
    dict.fromkeys(
        select_names(
            BLOCKS,
            "stairs door trapdoor fence_gate chest furnace ladder wall_sign wall_banner bed anvil cocoa "
            "repeater comparator tripwire_hook end_portal_frame",
        )
        | {"pumpkin", "lit_pumpkin"},
        _HORIZONTAL,
    )
    | dict.fromkeys(select_names(BLOCKS, "torch stem"), (*_HORIZONTAL, "UP"))
    | dict.fromkeys(
        select_names(
            BLOCKS, "dispenser dropper piston button command_block skull end_rod observer shulker_box"
        ),
        (*_HORIZONTAL, "UP", "DOWN"),
    )
    | {"hopper": (*_HORIZONTAL, "DOWN"), "lever": FACES[2:]}
)


def find_invalid_states(element: Element) -> Iterator[Finding]:
    """Yield a finding for each variant or face of `element` that its block type lacks."""
    variant = getattr(element, "variant", None)
    face = None if isinstance(element, DrawSphere) else getattr(element, "face", None)  # unused by spheres
    if not (variant or face):
        return
    variants = variant if isinstance(variant, tuple) else (variant,)
    block_items = (name for name in get_item_names(element) if name not in ITEMS)
    for name in (*get_block_names(element), *block_items):
        excluded_variants, alternative = _EXCLUDED_VARIANTS.get(name, ((), ""))
        for variant_name in variants:
            if variant_name in excluded_variants:
                yield (
                    element,
                    INVALID_STATE.with_detail(f"{name} {variant_name}", f'Use type="{alternative}".'),
                )
        if face and face not in (allowed_faces := ALLOWED_FACES.get(name, FACES)):
            yield (
                element,
                INVALID_STATE.with_detail(f"{name} {face}", f"Use one of {', '.join(allowed_faces)}."),
            )
