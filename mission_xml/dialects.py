"""The dialects of mission XML, one per supported client version."""

from typing import Literal

Dialect = Literal["malmo", "malmo-0.36", "minerl", "minerl-1.0"]

DIALECT_TITLES: dict[Dialect, str] = {
    "malmo": "Malmo 0.37",
    "malmo-0.36": "Malmo 0.36",
    "minerl": "MineRL 0.4",
    "minerl-1.0": "MineRL 1.0",
}
# The clients that run Malmo's Java handlers. MineRL 1.0 has its own implementation.
MALMO_MOD_DIALECTS: frozenset[Dialect] = frozenset({"malmo", "malmo-0.36", "minerl"})
NAMESPACE = "http://ProjectMalmo.microsoft.com"
