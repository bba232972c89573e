"""Safe XML parsing that tolerates common file encodings, and formatting of text and numbers for XML."""

import codecs
import re
from decimal import Decimal

from lxml import etree

from blockstep.mission_xml.problems import MissionError, Problem, describe_placeholder

MAX_XML_BYTES = 8 * 2**20
MAX_VALUE_LENGTH = 100_000  # characters
MAX_DEPTH = 256  # the limit of libxml2
_MAX_STORED_LINE = 2**16 - 1

Node = etree._Element

_DECLARATION_AFTER_WHITESPACE = re.compile(rb"\A(\s++)(<\?xml\s[^>]*>)")
# XML treats a lone carriage return as a line end, but libxml2 does not count it.
_LONE_CARRIAGE_RETURN = re.compile(rb"\r(?!\0?\n)")
_DOCTYPE = re.compile(rb"(?:\s++|<\?.*?\?>|<!--.*?-->)*+<!DOCTYPE", re.DOTALL)
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
)


def parse_document(source: bytes | str, *, keep_comments: bool = False) -> Node:
    """Return the root element, with the line numbers of `source`. Raise `MissionError` if it is malformed."""
    if len(source) > MAX_XML_BYTES:
        raise _create_error(
            1, f"The XML exceeds the limit of {MAX_XML_BYTES >> 20} MiB. Draw cuboids, not single blocks."
        )
    if isinstance(source, bytes) and source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        source = source.decode("utf-16", "replace")
    # A str is already decoded, so its encoding declaration is overridden.
    data, encoding = (source.encode(errors="replace"), "utf-8") if isinstance(source, str) else (source, None)
    data = _DECLARATION_AFTER_WHITESPACE.sub(rb"\2\1", data.removeprefix(codecs.BOM_UTF8))
    data = _LONE_CARRIAGE_RETURN.sub(b"\n", data)
    if not data.strip():
        raise _create_error(1, "There is no XML: the file is empty.")
    if doctype := _DOCTYPE.match(data):
        raise _create_error(
            doctype[0].count(b"\n") + 1, "DTDs and entities are not supported. Remove the DOCTYPE."
        )
    parser = etree.XMLParser(
        encoding=encoding, resolve_entities=False, remove_comments=not keep_comments, remove_pis=True
    )
    try:
        return etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise _create_error(error.lineno or 1, _describe_syntax_error(error, data)) from None


def get_local_name(node: Node) -> str:
    """Return the tag of `node` without its namespace."""
    return str(node.tag).rpartition("}")[2]


def get_line_number(node: Node) -> int | None:
    """Return the source line of `node`.

    libxml2 stores it in 16 bits. For later lines it reports the line on which the following text ends.
    """
    if (line := node.sourceline) is None or line < _MAX_STORED_LINE:
        return line
    following_text = node.text if node.text or len(node) else node.tail
    return line - (following_text or "").count("\n")


def escape_xml(text: str) -> str:
    """Escape `text` for an attribute or an element, including its line breaks."""
    return text.translate(_ESCAPES)


def format_decimal(number: float) -> str:
    """Return the shortest decimal that round-trips `number`, without an exponent, which the XSDs forbid."""
    return format(Decimal(repr(float(number))), "f")


def _create_error(line: int, message: str) -> MissionError:
    return MissionError(Problem(line, "", message))


def _describe_syntax_error(error: etree.XMLSyntaxError, data: bytes) -> str:
    cause = " ".join(re.sub(r", line \d+, column \d+$", "", error.msg).split())
    if "Excessive depth" in cause:
        return f"Nesting exceeds the limit of {MAX_DEPTH} levels. A valid mission has fewer than 10."
    if "encoding" in cause.lower():
        return f"The text cannot be decoded ({cause}). Save the file as UTF-8."
    line_index = (error.lineno or 1) - 1
    line = b"".join(data.split(b"\n")[line_index : line_index + 1]).decode(errors="replace")
    return (
        describe_placeholder(line)
        or f"This is not well-formed XML: {cause}. Correct it at or above this line."
    )
