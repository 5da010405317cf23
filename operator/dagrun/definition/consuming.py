"""Checks the values that a node's `consumes` gave."""

from pydantic import ValidationError

from dagrun.api.base import Json
from dagrun.api.status import Artifact
from dagrun.api.urls import source_fault, store_url_fault
from dagrun.definition.cel.numbers import plain
from dagrun.definition.data import Consumed
from dagrun.definition.problems import quote, shorten


def as_consumed(value: Json) -> Consumed:
    """Returns artifacts, URLs and lists of them in their plain form, or raises ValueError for anything else."""
    if value is None:
        return None
    if isinstance(value, list):
        return [as_consumed(each) for each in value]
    if isinstance(value, str):
        if fault := source_fault(value):
            raise ValueError(f"gave {quote(shorten(value, 80))}, but text {fault}")
        return value
    try:
        artifact = Artifact.model_validate(plain(value))
    except ValidationError:
        raise ValueError(
            "must give an artifact, such as nodes.NAME.artifacts.NAME, a URL, or a list of those"
        ) from None
    if fault := store_url_fault(artifact.url):
        raise ValueError(f"gave an artifact whose url {fault}")
    return artifact.dump()
