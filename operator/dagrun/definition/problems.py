"""Words the problems of a definition, so that the status, the webhook and `dagrun validate` all say the same."""

import difflib
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from dagrun.api.names import CLUSTER_PREFIX

Path = tuple[str | int, ...]

_PLAIN_KEY = re.compile(r"[A-Za-z_][-A-Za-z0-9_]*")
_LONGEST_REPORT = 8000
_LONGEST_LINE = 2000
# How else YAML 1.1, which kubectl reads, spells each boolean. It takes them in upper case too.
BOOLEAN_WORDS = {"true": "y, yes or on", "false": "n, no or off"}


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def printable(text: str) -> str:
    """Returns the text on one line, with escapes for whatever a terminal would act on or UTF-8 cannot hold."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def quote(text: str) -> str:
    """Returns a user's text quoted, shortened and escaped for use in a message."""
    return printable(json.dumps(shorten(text, 256), ensure_ascii=False))


def listed(names: Sequence[str], most: int = 8, conjunction: str = "and") -> str:
    """Joins names as in a sentence, and counts those beyond the first `most`."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def format_path(path: Path) -> str:
    def step(part: str | int) -> str:
        if isinstance(part, int):
            return f"[{part}]"
        return f".{shorten(part, 256)}" if _PLAIN_KEY.fullmatch(part) else f"[{quote(part)}]"

    return "".join(map(step, path)).removeprefix(".")


@dataclass(frozen=True, slots=True)
class Problem:
    path: Path
    """The path from the object's root, with indexes into the lists as they were written."""
    message: str

    def __str__(self) -> str:
        return printable(f"{format_path(self.path)}: {self.message}" if self.path else self.message)


class InvalidDefinitionError(Exception):
    """Reports every problem of a definition. The message has one line for each, up to about 8 KB."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines: list[str] = []
        size = 0
        for problem in self.problems:
            line = shorten(str(problem), _LONGEST_LINE)
            size += len(line.encode()) + 1
            if lines and size > _LONGEST_REPORT:
                lines.append(f"and {len(self.problems) - len(lines)} more")
                break
            lines.append(line)
        return "\n".join(lines)


def template_label(name: str) -> str:
    """Returns the kind and the name of the template that a `from` refers to."""
    kind = "ClusterDagTemplate" if name.startswith(CLUSTER_PREFIX) else "DagTemplate"
    return f"{kind} {quote(name.removeprefix(CLUSTER_PREFIX))}"


def key_conflict_message(holder: str) -> str:
    return f"DagRun {holder} holds this key with another definition; use a new key, or delete it"


def namespace_fault(name: str) -> str | None:
    if re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        return None
    return f"{quote(name)} is no namespace; one has up to 63 lower-case letters, digits and -"


class Hints:
    """Suggests the nearest known name. All hints together have a budget, so many unknown names stay cheap."""

    def __init__(self) -> None:
        self._characters_left = 300_000
        self._comparisons_left = 300_000

    def nearest(self, name: str, known: Collection[str], but: str | None = None) -> str:
        """Returns a suggestion to end a message with, such as `; did you mean "build"?`, or an empty string."""
        if self._characters_left <= 0 or self._comparisons_left <= 0:
            return ""
        name = name[:256].casefold()
        for stored, words in BOOLEAN_WORDS.items():
            if stored in known and name in re.split(", | or ", words):
                return f"; YAML reads an unquoted {words} as {stored}, so put that key in quotes"
        pairs = _pairs(name)
        self._characters_left -= sum(len(each) + 8 for each in known)
        # difflib is quadratic in the length of a name, so it only judges the few that share the most.
        likely = sorted(
            (each for each in known if each != but), key=lambda each: len(pairs ^ _pairs(each[:256].casefold()))
        )[:5]
        self._comparisons_left -= sum(len(name) * len(each) + 50 for each in likely)
        folded = {each[:256].casefold(): each for each in likely}
        matches = difflib.get_close_matches(name, folded, n=1)
        return f"; did you mean {quote(folded[matches[0]])}?" if matches else ""


def _pairs(name: str) -> set[tuple[str, str]]:
    return set(zip(f"^{name}", f"{name}$", strict=True))
