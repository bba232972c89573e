"""Parsing and formatting of scalar values, according to XML Schema's rules."""

import re
from collections.abc import Iterable
from typing import Any

from blockstep.mission_xml.elements.base import Between, Matching, OneOf
from blockstep.mission_xml.problems import describe_placeholder, quote_text, suggest_name
from blockstep.mission_xml.syntax.document import MAX_VALUE_LENGTH, escape_xml, format_decimal

XML_WHITESPACE = " \t\r\n"

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)")
_DOUBLE = re.compile(_DECIMAL.pattern + r"([eE][+-]?[0-9]+)?")
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class InvalidValueError(ValueError):
    """A value violates its type. The message states the cause and the fix."""


class ValueType:
    """A bool, int, float or str, or a list of one of these, with the constraints of its annotation."""

    def __init__(
        self, python_type: type, constraints: Iterable[object] = (), *, is_list: bool = False
    ) -> None:
        constraints = list(constraints)
        self.python_type = python_type
        self.is_list = is_list
        self.number_pattern = (
            _INTEGER if python_type is int else _DOUBLE if "exponent" in constraints else _DECIMAL
        )
        bits = 63 if "64-bit" in constraints else 31
        type_range = Between(-(2**bits), 2**bits - 1) if python_type is int else Between(-1e308, 1e308)
        bounds = next(
            (constraint for constraint in constraints if isinstance(constraint, Between)), type_range
        )
        self.low, self.high = bounds.low, min(bounds.high, type_range.high)
        self.matching = next(
            (constraint for constraint in constraints if isinstance(constraint, Matching)), None
        )
        self.one_of = next((constraint for constraint in constraints if isinstance(constraint, OneOf)), None)
        self.names = frozenset(self.one_of.names if self.one_of else ())

    def parse_text(self, text: str) -> Any:
        """Return the value of `text`. Raise `InvalidValueError` if it violates the type."""
        if len(text) > MAX_VALUE_LENGTH:
            raise InvalidValueError(
                f"The value exceeds the limit of {MAX_VALUE_LENGTH:,} characters. Shorten it."
            )
        try:
            return tuple(map(self._parse_scalar, text.split())) if self.is_list else self._parse_scalar(text)
        except InvalidValueError as error:
            raise InvalidValueError(describe_placeholder(text) or str(error)) from None

    def format_value(self, value: Any) -> str:
        """Return `value` as escaped XML text. Raise `InvalidValueError` if it violates the type."""
        if not self.is_list:
            return self._format_scalar(value)
        if isinstance(value, str):
            raise InvalidValueError(f"{quote_text(value)} is not a list. Write ({value!r},).")
        return " ".join(map(self._format_scalar, value))

    def _parse_scalar(self, text: str) -> Any:
        if self.python_type is str:
            return self._validate_text(text)
        text = text.strip(XML_WHITESPACE)
        if self.python_type is bool:
            if text not in _BOOLEANS:
                raise InvalidValueError(
                    f"{quote_text(text)} is not a boolean. Write true or false, in lower case."
                )
            return _BOOLEANS[text]
        if not self.number_pattern.fullmatch(text):
            noun, example = (
                ("an integer", "-3") if self.python_type is int else ("a plain decimal number", "-0.5")
            )
            raise InvalidValueError(f"{quote_text(text)} is not {noun}. Write a value such as {example}.")
        return self._validate_number(self.python_type(text))

    def _format_scalar(self, value: Any) -> str:
        if self.python_type is str:
            text = self._validate_text(value)
            if self.names:
                return text
            if _INVALID_XML_CHARACTER.search(text):
                raise InvalidValueError(
                    f"{quote_text(text)} contains a control character, which XML forbids. Remove it."
                )
            return escape_xml(text)
        if self.python_type is bool:
            return "true" if value else "false"
        if self._validate_number(value) == int(value):
            return str(int(value))
        if self.python_type is int:
            raise InvalidValueError(f"{value} is not an integer. Round it.")
        return format_decimal(value)

    def _validate_number(self, number: float) -> float:
        if not self.low <= number <= self.high:
            raise InvalidValueError(f"{number} is out of range. Use {self.low} to {self.high}.")
        return number

    def _validate_text(self, text: str) -> str:
        if self.one_of and text not in self.names:
            fix = suggest_name(text, self.one_of.names, "Use a name from Malmo's schema.")
            raise InvalidValueError(f"{quote_text(text)} is not a known {self.one_of.noun}. {fix}")
        if self.matching:
            if not re.fullmatch(self.matching.pattern, text):
                raise InvalidValueError(f"{quote_text(text)} is not allowed. Write {self.matching.expected}.")
            return text.strip(XML_WHITESPACE)
        return text
