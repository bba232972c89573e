"""A compact notation for the structured dtypes that kernels read as records."""

from typing import Any

import numpy as np


def define_record(*field_groups: tuple[Any, ...]) -> np.dtype[np.void]:
    """Return an aligned structured dtype.

    Each group is numpy's `(name, type)` or `(name, type, shape)`, except that `name` may list several fields,
    separated by spaces: `("x y z", "f8")`.
    """
    fields = [(name, *layout) for names, *layout in field_groups for name in names.split()]
    return np.dtype(fields, align=True)
