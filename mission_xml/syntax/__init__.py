"""Low-level syntax: XML documents, field layouts, scalar values, formulas and generator strings."""
