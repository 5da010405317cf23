"""Runs the operator's own checks on files, so that a problem has the same words offline as in the cluster."""

from dagrun.definition.check import check_object
from dagrun.definition.problems import Problem, printable
from dagrun.definition.warnings import object_warnings
from dagrun.flow.definitions import Templates
from dagrun.flow.files import Document
from dagrun.flow.kubectl_apply import apply_warnings
from dagrun.flow.metadata import metadata_problems
from dagrun.flow.spelling import spelling_warnings


def problems_of(document: Document, templates: Templates) -> list[Problem]:
    """Returns every problem of the document, those of its metadata included."""
    metadata = document.body.get("metadata") or {}
    is_nameless = isinstance(metadata, dict) and not document.name and metadata.get("name") in (None, "")
    return [
        *([Problem(("metadata", "name"), "is required")] if is_nameless else ()),
        *metadata_problems(document),
        *check_object(document.body, templates.finder(document)),
    ]


def warnings_of(document: Document, templates: Templates) -> list[str]:
    """Returns the warnings of a valid document that may go on to kubectl, each with its place and ready to print."""
    warnings = object_warnings(document.body, templates.finder(document))
    warnings += [*spelling_warnings(document), *apply_warnings(document.body)]
    fault = document.source.kubectl_fault
    return ([printable(f"{document.source.name}: warning: {fault}")] if fault else []) + document.warnings(warnings)
