"""Base class and annotations for elements: frozen dataclasses whose type annotations define their XML.

- A scalar field is an attribute, named in camelCase. A tuple of scalars is a space-separated list.
- A `Child[...]` field is a child element, named after the field in PascalCase.
- Any other element field is a child named after its class. A tuple of elements is a sequence of children.
- A field without a default is required, and a required sequence must not be empty.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

from blockstep.mission_xml.dialects import DIALECT_TITLES, Dialect

T = TypeVar("T")

ALL_DIALECTS = frozenset(DIALECT_TITLES)
MINERL: frozenset[Dialect] = frozenset({"minerl", "minerl-1.0"})
MINERL_0_4: frozenset[Dialect] = frozenset({"minerl"})
MINERL_1_0: frozenset[Dialect] = frozenset({"minerl-1.0"})
SINCE_0_37: frozenset[Dialect] = ALL_DIALECTS - {"malmo-0.36"}


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Element:
    """The base class of all elements. Subclasses become frozen, keyword-only dataclasses."""

    tag: ClassVar[str]
    dialects: ClassVar[frozenset[Dialect]] = ALL_DIALECTS
    ordered: ClassVar[bool] = False  # whether children must come in the order of the fields
    camel_case: ClassVar[bool] = False  # whether children are named in camelCase, like attributes

    def __init_subclass__(cls, tag: str = "", **class_options: object) -> None:
        cls.tag = tag or cls.__name__
        for name, value in class_options.items():
            setattr(cls, name, value)
        cls.__doc__ = cls.__doc__ or cls.tag  # dataclass would generate one, which slows start-up
        # A subclass that adds no field inherits its dataclass methods.
        if cls.__annotations__ or len(cls.__bases__) > 1 or Element in cls.__bases__:
            dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    # Defined once here, since generating these for each of 150 classes would double the import time.
    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.tag, *vars(self).values()))

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(arguments)})"


class XmlName(NamedTuple):
    """Overrides the XML name that is derived from the field name."""

    name: str
    in_minerl: str = ""


class WrappedIn(NamedTuple):
    """Marks a sequence of children as enclosed in a `wrapper` element."""

    wrapper: str


class OnlyIn(NamedTuple):
    """Restricts a field to `dialects`. With `when`, only the values that satisfy it are restricted."""

    dialects: frozenset[Dialect]
    when: Callable[[Any], bool] | None = None


class Between(NamedTuple):
    """Restricts a number to an inclusive range."""

    low: float
    high: float = float("inf")


class OneOf(NamedTuple):
    """Restricts a string to `names`. Error messages refer to the value as a `noun`."""

    noun: str
    names: Collection[str]


class Matching(NamedTuple):
    """Restricts a string to a regular expression. `expected` describes `pattern` in error messages."""

    pattern: str
    expected: str


Child = Annotated[T, "child"]
Text = Annotated[T, "text"]  # the element's text content
Repeated = Annotated[T, "repeated"]  # a tuple of scalars, with one child element per value
Distinct = Annotated[T, "distinct"]  # a sequence of children with at most one per tag
Required = Annotated[T, "required"]  # required in XML, although the field has a default
Double = Annotated[float, "exponent"]  # allows exponent notation, unlike other floats
Long = Annotated[int, "64-bit"]  # other integers have 32 bits
Since037 = Annotated[T, OnlyIn(SINCE_0_37)]
MineRL = Annotated[T, OnlyIn(MINERL)]
MineRL1 = Annotated[T, OnlyIn(MINERL_1_0)]


class AgentHandler(Element):
    """A child of `AgentHandlers`. Direct subclasses are abstract families; their subclasses are handlers."""
