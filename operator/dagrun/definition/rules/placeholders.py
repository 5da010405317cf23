"""Recognises the placeholders of other workflow engines, none of which dagrun expands."""

import re

_ARGO_ROOTS = "params|inputs|outputs|workflow|tasks|steps|item|index|nodes|result|retries|pod|run"
_TEKTON_ROOTS = "params|tasks|results|workspaces|context|steps|step|inputs|outputs"
_PLACEHOLDER = re.compile(
    "|".join(
        [
            r"\$\{\{[^{}\n]{0,80}(?:\}\})?",
            # Only these roots, so that a Go template or a Python format string in a script is left alone.
            rf"\{{\{{ {{0,4}}(?:=|(?:{_ARGO_ROOTS})(?=[.\[]| {{0,4}}\}}))[^{{}}\n]{{0,80}}\}}\}}",
            rf"\$\((?:{_TEKTON_ROOTS})[.\[][-\w.\[\]*'\"]{{1,80}}\)",
            r"\$\{params\.[-\w.]{1,80}\}",
        ]
    )
)
# No image, object name or key has a use for any of these.
_ANY_PLACEHOLDER = re.compile(r"\$?\{\{[^{}]{0,80}(?:\}\})?|\$\{[^{}]{0,80}\}?|\$\([^()]{0,80}\)?|\$\w{1,80}")


def placeholder_in_text(text: str) -> str | None:
    """Returns the first placeholder in free text such as a script, where `$NAME` and `$(command)` are legitimate."""
    found = _PLACEHOLDER.search(text) if "{{" in text or "$" in text else None
    return found[0] if found else None


def placeholder_in_name(text: str) -> str | None:
    """Returns the first thing that looks like a placeholder or a variable in a name, such as that of an image."""
    found = _ANY_PLACEHOLDER.search(text)
    return found[0] if found else None
