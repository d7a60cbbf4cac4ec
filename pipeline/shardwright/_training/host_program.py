"""Training inside someone else's program, and leaving that program's settings as they were."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def preserving_host_state() -> Iterator[None]:
    """Keras seeds the global generators of Python and NumPy, and we add a warning filter."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with warnings.catch_warnings():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
