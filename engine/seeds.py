"""The sequence of episode seeds of one env."""

from typing import Any

SEED_LIMIT = 2**63  # exclusive
SEED_MASK = SEED_LIMIT - 1
SEED_STRIDE = 2**32  # between consecutive episodes of one env


def get_next_seed(seed: Any) -> Any:
    """Return the seed of the same env's next episode. `seed` is an integer or an array."""
    return (seed + SEED_STRIDE) & SEED_MASK
