"""A random number generator with one state per env, so that an episode depends only on its seed."""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import routine
from blockstep.engine.splitmix import GOLDEN_GAMMA, mix_bits

RngState = NDArray[np.uint64]  # one element: the SplitMix64 state


@routine
def random_int(rng: RngState, bound: int) -> int:
    """Advance `rng` and return an integer in [0, `bound`)."""
    rng[0] += GOLDEN_GAMMA
    high_bits = mix_bits(rng[0]) >> np.uint64(32)
    return np.int64(high_bits * np.uint64(bound) >> np.uint64(32))  # type: ignore[return-value]
