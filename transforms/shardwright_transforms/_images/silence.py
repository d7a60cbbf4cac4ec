"""Keep the decoders' remarks on odd files off the terminal.

What they remark on is harmless, or the file is rejected with a reason.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .._runtime.process_state import SharedChange, ignoring_warnings


@contextmanager
def _silence() -> Iterator[None]:
    handler = logging.NullHandler()
    with ExitStack() as stack, ignoring_warnings(module=r"PIL\.TiffImagePlugin"):
        for logger in map(logging.getLogger, ("PIL.TiffImagePlugin", "tifffile", "imagecodecs")):
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        yield


silenced = SharedChange(_silence)
