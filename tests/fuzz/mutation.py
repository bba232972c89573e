"""Format-independent mutations of bytes and of JSON values."""

import re

NUMBERS = (
    "0", "-0", "1", "-1", "0.5", "255", "256", "32768", "65536", "1000000", "29999999", "-30000000",
    "2147483647", "-2147483648", "4294967296", str(2**63 - 1), str(-(2**63)), str(2**64), "9" * 400,
    "9" * 5000, "1e38", "1e308", "-1e308", "1e999", "1e-320", "nan", "inf", "-inf", "1_0", "0x10", "٣", "",
)  # fmt: skip
TOKENS = (
    b"\0", b"\n", b"\r", b"\r\n", b" ", b"\t", b"\xff", b"\xef\xbb\xbf", b"\xff\xfe", b"\xed\xa0\x80",
    b"\xc2\x85", b"<", b">", b"&", b"&#0;", b"&a;", b'"', b"'", b"<!--", b"<![CDATA[", b"<?", b"<!DOCTYPE a>",
    b"<a>" * 300, b":", b",", b"/", b"..", b"\\", b"{", b"}", b"[" * 2000, b"%s", b"{0}", b"-", b"~", b"=",
    "²".encode(),
)  # fmt: skip
EDGE_VALUES = (
    None, True, 0, -1, 0.5, 2**31, 2**63, -(2**63), 1e308, "", "x", "1", [], [[]], [1], ["x"], {}, {"x": 1},
)  # fmt: skip
_NUMBER = re.compile(rb"-?[0-9]+(\.[0-9]+)?")


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 1, 1, 4, 30, 600])
        match rng.randrange(8):
            case 0:
                data[start:end] = rng.randbytes(end - start)
            case 1:
                del data[start:end]
            case 2:
                del data[start if rng.random() < 0.3 else len(data) :]
            case 3:
                data[start:start] = data[start:end] * rng.choice([1, 2, 200])
            case 4:
                data[start:end] = rng.choice(TOKENS)
            case 5 if start < len(data):
                data[start] ^= 1 << rng.randrange(8)
            case _ if number := _NUMBER.search(bytes(data), start):
                data[number.start() : number.end()] = rng.choice(NUMBERS).encode()
    return bytes(data)


def mutate_value(value, rng):
    """Return the JSON `value` with one part replaced or removed."""
    if isinstance(value, dict) and value and rng.random() < 0.95:
        key = rng.choice(list(value))
        rest = {name: item for name, item in value.items() if name != key}
        return rest if rng.random() < 0.1 else rest | {key: mutate_value(value[key], rng)}
    if isinstance(value, list) and value and rng.random() < 0.8:
        index = rng.randrange(len(value))
        return [*value[:index], mutate_value(value[index], rng), *value[index + 1 :]]
    return rng.choice(EDGE_VALUES)
