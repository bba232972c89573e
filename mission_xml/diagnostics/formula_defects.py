"""Detection of animation formulas that Malmo evaluates differently from the engine."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from blockstep.mission_xml.diagnostics.fidelity import Diagnostic, Finding
from blockstep.mission_xml.dialects import MALMO_MOD_DIALECTS
from blockstep.mission_xml.elements.decorators import AnimationDecorator, Parametric
from blockstep.mission_xml.model import GAME_MS_PER_TICK, Mission
from blockstep.mission_xml.syntax.formula import BINARY_OPERATORS, parse_formula

EARLY_OPERATOR = Diagnostic(
    "approximate",
    "A minus sign directly after % or a function makes the client apply that operator too early, so it gets "
    "another value or throws. Put the negative operand in parentheses, as in 7%(-3).",
    clients=MALMO_MOD_DIALECTS,
)
ZERO_MODULUS_AT_START = Diagnostic(
    "approximate",
    "A modulus that rounds to 0 at t = 0 makes the client abort the mission; the engine uses coordinate 0. "
    "Keep the modulus at 1 or more, as in 2%(t+1).",
    clients=MALMO_MOD_DIALECTS,
)
ZERO_MODULUS_LATER = Diagnostic(
    "approximate",
    "A modulus that rounds to 0 in a later frame makes the client keep all three coordinates; the engine "
    "keeps only this one. Keep the modulus at 1 or more.",
    clients=MALMO_MOD_DIALECTS,
)
NOT_FINITE = Diagnostic(
    "approximate",
    "Where a formula is infinite or not a number, the client draws at that value and the engine keeps the "
    "previous coordinate. Avoid division by 0, and asin or acos of a value outside -1 to 1.",
    clients=MALMO_MOD_DIALECTS,
)

MAX_EVALUATED_FRAMES = 12_000  # evaluated per formula: ten minutes at one frame per tick
_EARLY_OPERATOR_PATTERN = re.compile(r"(%|sin|cos|tan|abs)\s*-")
_OPERATIONS = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod, "^": np.power,
    "negate": np.negative, "abs": np.abs, "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
}  # fmt: skip


def find_formula_defects(mission: Mission) -> Iterator[Finding]:
    """Yield a finding for each formula that triggers a defect within the mission's time limit."""
    time_limit_ms = np.inf if mission.time_limit_ms is None else max(mission.time_limit_ms, 0)
    tick_count = time_limit_ms / GAME_MS_PER_TICK
    for animation in mission.find_all(AnimationDecorator):
        if not isinstance(motion := animation.motion, Parametric):
            continue
        frame_count = int(min(tick_count / animation.get_period(), MAX_EVALUATED_FRAMES)) + 1
        for axis, text in zip("xyz", (motion.x, motion.y, motion.z), strict=True):
            if diagnostic := _diagnose_formula(text, frame_count):
                yield motion, diagnostic.with_detail(axis)


def _diagnose_formula(text: str, frame_count: int) -> Diagnostic | None:
    try:
        postfix = parse_formula(text)
    except ValueError:  # reported separately, as unsupported
        return None
    if _EARLY_OPERATOR_PATTERN.search(text):
        return EARLY_OPERATOR
    values, has_zero_modulus = _evaluate_frames(postfix, frame_count)
    if has_zero_modulus.any():
        return ZERO_MODULUS_AT_START if has_zero_modulus[0] else ZERO_MODULUS_LATER
    return None if np.isfinite(values).all() else NOT_FINITE


@np.errstate(all="ignore")
def _evaluate_frames(
    postfix: list[float | str], frame_count: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the formula's value in each frame, and whether a modulus is 0 in it. `rand` is sampled."""
    stack: list[NDArray[np.float32]] = []
    has_zero_modulus = np.zeros(frame_count, np.bool_)
    for token in postfix:
        if not isinstance(token, str):
            stack.append(np.full(frame_count, token, np.float32))
        elif token == "t":
            stack.append(np.arange(frame_count, dtype=np.float32))
        elif token == "rand":
            stack.append(np.random.default_rng(len(stack)).random(frame_count, np.float32))
        else:
            operands = [stack.pop() for _ in range(2 if token in BINARY_OPERATORS else 1)][::-1]
            if token == "%":
                operands = [np.floor(operand + 0.5) for operand in operands]
                has_zero_modulus |= operands[1] == 0
            stack.append(_OPERATIONS[token](*operands))
    return stack[0], has_zero_modulus
