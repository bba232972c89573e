"""Deterministic random numbers: an integer hash, and a port of `java.util.Random`."""

import math

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel
from blockstep.engine.splitmix import GOLDEN_GAMMA, mix_bits

# The parameters of Java's linear congruential generator.
_STATE_BITS = 48
_STATE_MASK = (1 << _STATE_BITS) - 1
_MULTIPLIER = 0x5DEECE66D
_INCREMENT = 11


@kernel(_nrt=False)
def hash_int64(value: int) -> int:
    """Return the SplitMix64 hash of `value`, as a signed 64-bit integer."""
    bits = mix_bits(np.uint64(value) + GOLDEN_GAMMA)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@kernel(_nrt=False)
def java_next_bits(state: NDArray[np.int64], bit_count: int) -> int:
    """Advance `state[0]` and return `bit_count` random bits, like Java's `Random.next`."""
    state[0] = (state[0] * _MULTIPLIER + _INCREMENT) & _STATE_MASK
    return int(state[0] >> (_STATE_BITS - bit_count))


@kernel(_nrt=False)
def java_next_int(state: NDArray[np.int64], bound: int) -> int:
    """Return a uniform integer in [0, `bound`), like Java's `Random.nextInt`."""
    is_power_of_two = bound & -bound == bound
    while True:
        bits = java_next_bits(state, 31)
        if is_power_of_two:
            return bound * bits >> 31
        if bits - bits % bound + bound - 1 < 1 << 31:
            return bits % bound


class JavaRandom:
    """An exact port of `java.util.Random`, so that a mission's seed gives the same layout as in Malmo."""

    def __init__(self, seed: int) -> None:
        self.state = np.array([(seed ^ _MULTIPLIER) & _STATE_MASK], np.int64)

    def next_int(self, bound: int) -> int:
        if bound <= 0:
            raise ValueError(f"bound must be positive, got {bound}.")
        return java_next_int(self.state, bound)

    def next_float(self) -> float:
        return java_next_bits(self.state, 24) / (1 << 24)

    def next_double(self) -> float:
        return ((java_next_bits(self.state, 26) << 27) + java_next_bits(self.state, 27)) / (1 << 53)

    def next_gaussian_pair(self) -> tuple[float, float]:
        """Return the results of two consecutive calls to Java's `nextGaussian`."""
        while True:
            first = 2 * self.next_double() - 1
            second = 2 * self.next_double() - 1
            squared_norm = first * first + second * second
            if 0 < squared_norm < 1:
                scale = math.sqrt(-2 * math.log(squared_norm) / squared_norm)
                return first * scale, second * scale


def parse_fixed_seed(text: str | None) -> int | None:
    """Return a decorator's seed as an integer, or None if it is not one and the episode's seed applies."""
    return int(text) if text and text.removeprefix("-").isdecimal() else None
