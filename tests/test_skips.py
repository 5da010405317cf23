"""Under CI a missing tool fails a test, however the test asks for it."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from e2e.cluster.tools import CHECKOUT

TESTS = """
import pytest
from e2e.harness.needs import not_applicable, require

@pytest.mark.needs("sh", "no-such-program")
def test_marker(): ...
@pytest.mark.skipif(True, reason="needs a tool")
def test_skipif(): ...
def test_require(): require("no-such-program")
def test_skip(): pytest.skip("needs a tool")
def test_excused(): not_applicable("this cluster runs no container")
def test_present(): assert require("sh").endswith("/sh")
"""


@pytest.mark.parametrize(("ci", "missing"), [("true", "failed"), ("", "skipped")])
def test_a_missing_tool_fails_under_ci_and_skips_elsewhere(tmp_path, ci, missing):
    (tmp_path / "test_tools.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    command = [sys.executable, "-m", "pytest", "-pconftest", "--continue-on-collection-errors", "--junit-xml=out.xml"]
    env = os.environ | {"CI": ci, "PYTHONPATH": str(CHECKOUT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run(command, cwd=tmp_path, env=env, capture_output=True)
    words = {"failure": "failed", "error": "failed", "skipped": "skipped"}
    cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    assert {case.get("name"): words[case[0].tag] if len(case) else "passed" for case in cases} == {
        **dict.fromkeys(["test_marker", "test_skipif", "test_require", "test_skip", "test_module"], missing),
        "test_excused": "skipped",
        "test_present": "passed",
    }
