"""A fixer for Python 2's implicit relative imports. fissix derives its class name from this module's name."""

from typing import Any

from fissix.fixer_util import Name, syms
from fissix.fixes.fix_import import FixImport
from fissix.pytree import Node


class FixImplicitImports(FixImport):  # type: ignore[misc]
    """Converts implicit relative imports to explicit ones.

    fissix's own fixer skips `import os, sibling`, and turns `import sibling.child` into invalid syntax.
    """

    BM_compatible = False  # so that it runs first, and the other fixers see the absolute imports that remain

    def transform(self, node: Any, results: dict[str, Any]) -> Any:
        if self.skip or node.type == syms.import_from:
            return super().transform(node, results)
        imported = results["imp"]
        clauses = imported.children[::2] if imported.type == syms.dotted_as_names else [imported]
        parts = [part for clause in clauses for part in (Name(";"), self._convert_clause(clause))]
        return Node(syms.simple_stmt, parts[1:], prefix=node.prefix)

    def _convert_clause(self, clause: Any) -> Any:
        tokens = [leaf.value for leaf in clause.leaves()]
        if not self.probably_a_local_import(tokens[0]):
            absolute = clause.clone()
            absolute.prefix = clause.prefix or " "
            return Node(syms.import_name, [Name("import"), absolute])
        if clause.type == syms.dotted_as_name:
            parent, _, name = "".join(tokens[:-2]).rpartition(".")
            return Name(f"from .{parent} import {name} as {tokens[-1]}")
        return Name(f"{tokens[0]} = __import__({''.join(tokens)!r}, globals(), level=1)")
