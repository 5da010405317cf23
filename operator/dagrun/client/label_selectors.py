"""Applies a Kubernetes label selector to objects that no API server holds."""

import re
from collections.abc import Callable, Mapping

from dagrun.client.errors import ClientError, Trouble
from dagrun.definition.problems import quote

_REQUIREMENT = re.compile(
    r"(?P<absent>!)?\s*(?P<key>[-\w./]+)"
    r"(?:\s*(?P<operator>==|!=|=)\s*(?P<value>[-\w.]*)|\s+(?P<test>in|notin)\s*\((?P<values>[-\w.,\s]*)\))?"
)


def label_matcher(selector: str) -> Callable[[Mapping[str, str]], bool]:
    """Returns the test that a selector stands for, or raises ClientError."""
    requirements = []
    for text in re.split(r",(?![^()]*\))", selector) if selector.strip() else ():
        found = _REQUIREMENT.fullmatch(text.strip())
        if found is None or (found["absent"] and (found["operator"] or found["test"])):
            raise ClientError(Trouble.BAD_INPUT, f"{quote(text)} is no label selector; write KEY=VALUE, as for kubectl")
        requirements.append(found)
    return lambda labels: all(_holds(each, labels.get(each["key"])) for each in requirements)


def _holds(requirement: re.Match[str], value: str | None) -> bool:
    if requirement["operator"]:
        return (value == requirement["value"]) != (requirement["operator"] == "!=")
    if requirement["test"]:
        return (value in [each.strip() for each in requirement["values"].split(",")]) == (requirement["test"] == "in")
    return (value is None) == bool(requirement["absent"])
