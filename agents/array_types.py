"""Type aliases for the arrays that agents compute and store."""

import numpy as np
from numpy.typing import NDArray

from blockstep.tasks.task import Array

Floats = NDArray[np.float32]
NamedArrays = dict[str, Array]  # the keys are the array names in a checkpoint file
