"""How a test in tests/ or e2e/ says what it needs. Under CI, the root conftest.py turns other skips into failures."""

import shutil
from typing import NoReturn

import pytest

from e2e.cluster.tools import search_path

NOT_APPLICABLE = "not applicable: "


def require(program: str) -> str:
    """Returns the path of a program in .tools/ or on PATH. Without it the test is skipped, or under CI fails."""
    __tracebackhide__ = True
    return shutil.which(program, path=search_path()) or pytest.skip(f"needs {program}, which `make install` installs")


def not_applicable(reason: str) -> NoReturn:
    """Skips a test that has no meaning on this kind of cluster or system. Only this skip is allowed under CI."""
    __tracebackhide__ = True
    pytest.skip(NOT_APPLICABLE + reason)
