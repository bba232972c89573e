"""The SplitMix64 mixing function, shared by the grid's random number generator and the voxel world's hash."""

import numpy as np

from blockstep.engine.jit.decorators import routine

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # the increment between consecutive states


@routine
def mix_bits(bits: np.uint64) -> np.uint64:
    """Apply SplitMix64's finaliser without its last xor-shift, which only improves the low bits."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
