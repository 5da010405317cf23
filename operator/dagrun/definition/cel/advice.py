"""Explains an expression that does not compile because its author wrote text, or another engine's syntax."""

import re

from dagrun.definition.cel.library import VARIABLES
from dagrun.definition.problems import quote, shorten

_WRAPPED = re.compile(r"\$?\{\{|\$[({]")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_READS = re.compile(rf"(?<![-\w./:=])(?:{'|'.join(VARIABLES)})(?![-\w/])")
_STARTS_AS_CODE = re.compile(r"""\s*(?:["'\[({!]|[\w.]+\(|\d+ [-+*/%<>=])""")
_UNKNOWN_NAME = "unknown name"


def explained(text: str, cause: str, *, field: str) -> str:
    """Returns the cause as the compiler gave it, or a better one where the mistake is a common one."""
    code = _QUOTED.sub("''", text[:1000])
    if _WRAPPED.search(code):
        return "it is CEL, which needs no {{ }}, ${{ }} or $( ) around a name; write params.NAME, item or result"
    if (
        field not in ("inputs", "with")
        or not text.strip()
        or cause.startswith(_UNKNOWN_NAME)
        or _STARTS_AS_CODE.match(code)
    ):
        return cause
    if _READS.search(code):
        has_path = re.search(r"://|(?:^|\s)\.{0,2}/\w", code)
        return f"""{cause}; text needs quotes, as in "'/data/' + item\"""" if has_path else cause
    literal = "'" + shorten(text, 80).replace("\\", "\\\\").replace("'", "\\'") + "'"
    if field == "with":
        return f"an argument is CEL, where text needs quotes; write {quote(literal)}, or use params"
    return f"an input is CEL, where text needs quotes; write {quote(literal)}, or use env"
