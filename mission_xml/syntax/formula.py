"""A parser for the formulas of an AnimationDecorator, with Malmo's operator precedence."""

import re

MAX_FORMULA_TOKENS = 256  # operands and operators
VARIABLES = ("t", "rand")
BINARY_OPERATORS = ("+", "-", "*", "/", "%", "^")
UNARY_OPERATORS = ("negate", "sin", "cos", "tan", "asin", "acos", "atan", "abs")

# `%` has the precedence of a function, and negation has a higher precedence than `^`.
_PRECEDENCE = {"(": 0, "+": 2, "-": 2, "*": 3, "/": 3, "^": 4, "negate": 5}
_FUNCTION_PRECEDENCE = 6
_TOKEN = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)|(a?(?:sin|cos|tan)|abs|rand|\S)")


def parse_formula(text: str) -> list[float | str]:
    """Return the tokens of `text` in postfix order. Raise `ValueError` if the formula is invalid."""
    output: list[float | str] = []
    operator_stack: list[str] = []
    follows_operand = False
    for number, token in _TOKEN.findall(text):
        token = "negate" if token == "-" and not follows_operand else token
        if token == ")":
            while operator_stack and (operator := operator_stack.pop()) != "(":
                output.append(operator)
        elif token in BINARY_OPERATORS:
            precedence = _PRECEDENCE.get(token, _FUNCTION_PRECEDENCE) + (
                token == "^"
            )  # ^ is right-associative
            while operator_stack and precedence <= _PRECEDENCE.get(operator_stack[-1], _FUNCTION_PRECEDENCE):
                output.append(operator_stack.pop())
            operator_stack.append(token)
        elif token in ("(", *UNARY_OPERATORS):
            operator_stack.append(token)
        else:
            output.append(float(number) if number else token)
        follows_operand = token not in ("(", *UNARY_OPERATORS, *BINARY_OPERATORS)
    output += [operator for operator in reversed(operator_stack) if operator != "("]
    if len(output) > MAX_FORMULA_TOKENS or not _is_valid_postfix(output):
        raise ValueError(
            f"The formula {text.strip()[:60]!r} cannot be parsed. Use at most {MAX_FORMULA_TOKENS} of: "
            f"numbers, {', '.join(VARIABLES + BINARY_OPERATORS + UNARY_OPERATORS[1:])}."
        )
    return output


def _is_valid_postfix(postfix: list[float | str]) -> bool:
    """Return whether every token is known and evaluation leaves exactly one value on the stack."""
    stack_depth = 0
    for token in postfix:
        stack_depth += -1 if token in BINARY_OPERATORS else 0 if token in UNARY_OPERATORS else 1
        if stack_depth < 1 or (
            isinstance(token, str) and token not in VARIABLES + BINARY_OPERATORS + UNARY_OPERATORS
        ):
            return False
    return stack_depth == 1
