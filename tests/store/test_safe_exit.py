"""A program that has used the store ends with its own exit code and output."""

import subprocess
import sys

import pytest

PROGRAM = """
import atexit, os, sys
from dagrun.store.safe_exit import safe_exit

class AbortsTheShutdown:
    def __del__(self, abort=os.abort):
        abort()

with safe_exit():
    import obstore
    sys.kept = AbortsTheShutdown()
    atexit.register(print, "handler")
    print("output")
    {ending}
"""


@pytest.mark.parametrize(("ending", "code"), [("pass", 0), ("sys.exit()", 0), ("sys.exit(3)", 3), ("1 / 0", 1)])
def test_the_interpreter_is_not_shut_down_and_nothing_is_lost(ending, code):
    ended = subprocess.run([sys.executable, "-c", PROGRAM.format(ending=ending)], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (code, "output\nhandler\n")
