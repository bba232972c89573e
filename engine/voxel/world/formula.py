"""A stack machine for the formulas of an AnimationDecorator. Like Malmo, it computes in float32."""

import math

import numpy as np

from blockstep.engine.jit.decorators import kernel
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.rng import java_next_bits
from blockstep.errors import UsageError
from blockstep.mission_xml.syntax.formula import (
    BINARY_OPERATORS,
    MAX_FORMULA_TOKENS,
    UNARY_OPERATORS,
    VARIABLES,
    parse_formula,
)

# A program in postfix order. `constants[i]` is used where `opcodes[i]` is 0.
FORMULA = np.dtype(
    [("length", "i8"), ("opcodes", "i8", MAX_FORMULA_TOKENS), ("constants", "f4", MAX_FORMULA_TOKENS)]
)

_OPCODES = ("constant", *VARIABLES, *BINARY_OPERATORS, *UNARY_OPERATORS)
_T = _OPCODES.index("t")
_RAND = _OPCODES.index("rand")
_FIRST_BINARY = _OPCODES.index(BINARY_OPERATORS[0])
_FIRST_UNARY = _OPCODES.index(UNARY_OPERATORS[0])


def compile_formula(text: str) -> np.void:
    """Return `text` as a FORMULA record. Raise UsageError if it is invalid."""
    try:
        tokens = parse_formula(text)
    except ValueError as error:
        raise UsageError(f"AnimationDecorator: {error}") from None
    formula: np.void = np.zeros(1, FORMULA)[0]
    formula["length"] = len(tokens)
    for index, token in enumerate(tokens):
        if isinstance(token, str):
            formula["opcodes"][index] = _OPCODES.index(token)
        else:
            formula["constants"][index] = token
    return formula


@kernel(_nrt=False)
def evaluate_formula(formula: Record, t: int, scratch: Record) -> float:
    """Return the value of `formula` at frame `t`.

    `scratch` needs a `stack` field of MAX_FORMULA_TOKENS float32, and a JavaRandom state in `rng_state`.
    """
    stack = scratch.stack
    top = -1
    for index in range(formula.length):
        opcode = formula.opcodes[index]
        if opcode == _RAND:
            top += 1
            stack[top] = java_next_bits(scratch.rng_state, 24) / 2**24
        elif opcode < _FIRST_BINARY:
            top += 1
            stack[top] = t if opcode == _T else formula.constants[index]
        elif opcode < _FIRST_UNARY:
            top -= 1
            a, b = np.float64(stack[top]), np.float64(stack[top + 1])
            remainder = np.fmod(np.floor(a + 0.5), np.floor(b + 0.5))
            stack[top] = (a + b, a - b, a * b, a / b, remainder, a**b)[opcode - _FIRST_BINARY]
        else:
            a = np.float64(stack[top])
            results = (
                -a,
                math.sin(a),
                math.cos(a),
                math.tan(a),
                math.asin(a),
                math.acos(a),
                math.atan(a),
                abs(a),
            )
            stack[top] = results[opcode - _FIRST_UNARY]
    return stack[0]  # type: ignore[no-any-return]
