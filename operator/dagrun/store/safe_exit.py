"""Ends a process that has used the store without shutting the interpreter down.

obstore's threads may still be handing over their last result, and one that asks for the GIL during the shutdown aborts
the process. The library cannot stop them: https://github.com/PyO3/pyo3-async-runtimes/issues/40
"""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def safe_exit() -> Iterator[None]:
    """Wraps a program's main function. The exit handlers that it registers still run."""
    code = 1

    @atexit.register
    def leave() -> None:
        if "obstore" in sys.modules:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with suppress(OSError, ValueError):
                    stream.flush()
            os._exit(code)

    try:
        yield
        code = 0
    except SystemExit as error:
        code = error.code if isinstance(error.code, int) else int(error.code is not None)
        raise
