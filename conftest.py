"""What holds for both tests/ and e2e/: under CI=true a skip is a failure, so that a missing tool cannot hide tests.

A test asks for a program with `require` or `@pytest.mark.needs("helm")`, and is excused with `not_applicable`. Both
functions are in e2e/harness/needs.py.
"""

import os

import pytest

from e2e.harness.needs import NOT_APPLICABLE, require


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*programs): skipped without these programs, and under CI failed")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            require(program)


def _fail_a_skip_under_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(NOT_APPLICABLE):
            report.outcome = "failed"
            report.longrepr = f"under CI no test may be skipped: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_a_skip_under_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_under_ci((yield))
