"""Refuses an object that no cluster could store, before the seconds that parsing it would take.

It needs no parser, so it is the same for YAML, JSON and the flow language. It only estimates, and stays on the safe
side: what it lets through meets the exact limit when the definition is checked.
"""

import re
from itertools import pairwise

from dagrun.definition.calls import MAX_SOURCE_BYTES
from dagrun.flow.diagnostics import Source

# What etcd takes for one object, with its status.
_MOST_STORED = 1536 * 1024
_ENVELOPE = 4096
_BESIDE_DEFINITION = ("status", "annotations", "managedFields", "Send")
_WORD_IN_LIST = re.compile(r"\n *- (?!true|false|null)[a-z]")
_OBJECT_START = r"""apiVersion|workflow\s*["']"""
# The items of a list such as a PodList need no apiVersion.
_LIST_KIND = re.compile(r"""kind["']?\s*:\s*["']?\w*List\b""")
_FOREIGN = re.compile(r"""apiVersion["']?\s*:\s*["']?(?!dagrun)\w""")
# Comments, anchors, aliases, tags and long escapes: what is stored shorter than it is written, or not at all.
_NOT_STORED = re.compile(r"#(?<!\S#).*|//(?<!\S//).*|[&*!]\w[-\w]*|\\[xuU][0-9a-fA-F]+")


def check_size(source: Source) -> None:
    """Raises InputError if the text from the start of one object to that of the next is too much to store."""
    text = source.text
    if len(text) <= _MOST_STORED:
        return
    marks = _OBJECT_START + "|metadata" * bool(_LIST_KIND.search(text))
    starts = [found.start() for found in re.finditer(marks, text)]
    for start, end in pairwise([0, *starts, len(text)]):
        if end - start <= _MOST_STORED or (_FOREIGN.match(text, start) and not _LIST_KIND.search(text, start, end)):
            continue
        content = _NOT_STORED.sub("", text[start:end])
        is_only_spec = "dagrun" in content[:100] and not any(word in content for word in _BESIDE_DEFINITION)
        if _is_larger(content, MAX_SOURCE_BYTES + _ENVELOPE if is_only_spec else _MOST_STORED):
            advice = "use templates and forEach for what repeats, and keep data in a volume"
            message = f"this object is too large to store: a spec may have {MAX_SOURCE_BYTES:,} bytes; {advice}"
            raise source.error(start, message)


def _is_larger(content: str, limit: int) -> bool:
    size = len(content) - sum(map(content.count, " \t\n"))
    # JSON puts two quotes around a word.
    return size > limit or size + 2 * len(_WORD_IN_LIST.findall(content)) > limit
