"""Values formatted as the mod writes them in its JSON observations."""

import numpy as np

from blockstep.engine.voxel.content.items import describe_item


def to_java_float(value: float) -> float:
    """Round `value` to the shortest decimal that identifies the nearest 32-bit float, as Java prints it."""
    return float(str(np.float32(value)))


def describe_item_variant(code: int, variant_key: str = "variant") -> dict[str, str]:
    """Return the variant and the colour of an item, where it has them."""
    return {
        variant_key if key == "variant" else key: value
        for key, value in describe_item(code).items()
        if key != "type"
    }
