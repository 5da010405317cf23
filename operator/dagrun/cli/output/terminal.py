"""Prints and escapes the output of all cluster commands, so that no name, result or log line can act on a terminal."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from dagrun.api.base import Json
from dagrun.definition.problems import printable

# Control characters, line separators, and the marks that reorder text.
_ACTIVE = "\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(f"[\x00-\x08\x0a-\x1f{_ACTIVE}]")
_UNSAFE_IN_DATA = re.compile(f"[{_ACTIVE}]")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
GAP = "  "
# A longer cell pushes its own line along, and does not widen all the others.
_WIDEST_COLUMN = 80


def clean(text: str) -> str:
    """Returns the text as one safe line.

    Colours are dropped, and any other control character but a tab is spelt out.
    """
    return _UNSAFE.sub(lambda found: printable(found[0]), _COLOUR.sub("", text))


def clean_lines(text: str) -> list[str]:
    """Splits text into safe lines.

    A carriage return starts a line too, so each state of a progress bar stays readable.
    """
    return [clean(line) for line in re.split(r"\r*\n|\r+", text.strip("\r"))]


def words(text: str, style: str = "") -> Text:
    """Returns untrusted text as one styled line that is safe for a terminal."""
    return Text(clean(text).expandtabs(4), style)


@cache
def console() -> Console:
    return Console(color_system=None if os.environ.get("NO_COLOR") else "auto", markup=False, highlight=False)


def is_interactive() -> bool:
    return sys.stdout.isatty() and not console().is_dumb_terminal


def width() -> int | None:
    """Returns the terminal's width, or None in a pipe, where lines are never cut or wrapped."""
    return console().width if sys.stdout.isatty() else None


def styled(line: Text) -> str:
    """Renders a line to a string, with colour codes if the terminal takes them."""
    if console().color_system is None:
        return line.plain
    with console().capture() as capture:
        console().print(line, end="", soft_wrap=True)
    return capture.get()


def write(text: str) -> None:
    """Writes text to standard output and flushes it. The text must already be safe for a terminal."""
    sys.stdout.write(text)
    sys.stdout.flush()


def show(lines: Iterable[Text]) -> None:
    write("".join(f"{styled(line).rstrip()}\n" for line in lines))


def note(message: str) -> None:
    """Prints a message to standard error, which keeps standard output fit for a pipe."""
    print("\n".join(clean_lines(message)), file=sys.stderr, flush=True)


def show_data(data: Json, output: str, *, streamed: bool = False) -> None:
    """Prints data as JSON or YAML. In a stream, each value is one line of JSON or one YAML document."""
    if output == "yaml":
        from dagrun.flow.yaml.writer import write_yaml

        text = "---\n" * streamed + write_yaml([data])
    else:
        text = json.dumps(data, indent=None if streamed else 2, ensure_ascii=False) + "\n"
    # Both formats have such characters only between double quotes, where they share this escape.
    write(_UNSAFE_IN_DATA.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def as_list(items: list[Json]) -> Json:
    return {"apiVersion": "v1", "kind": "List", "items": items}


def span(seconds: float) -> str:
    """Formats a duration in its two largest units, as in 1h30m."""
    left = max(round(seconds), 0)
    parts: list[str] = []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def wrap(text: Text, room: int | None, most_lines: int | None = None) -> list[Text]:
    if room is None or cell_len(text.plain) <= room:
        return [text]
    lines = list(text.wrap(console(), room, overflow="fold"))
    if most_lines is not None and len(lines) > most_lines:
        lines[most_lines - 1 :] = [Text(" ").join(map(_stripped, lines[most_lines - 1 :]))]
        lines[-1].truncate(room, overflow="ellipsis")
    return lines


def _stripped(line: Text) -> Text:
    line.rstrip()
    return line


def columns(rows: Sequence[Sequence[Text]], room: int | None, most_lines: Iterable[int | None] = ()) -> list[Text]:
    """Aligns the rows. A row's last cell wraps under itself, into as many lines as `most_lines` has for that row."""
    count = max(map(len, rows), default=1) - 1
    widths = [max(row[index].cell_len for row in rows if index < len(row) - 1) for index in range(count)]
    widths = [min(each, _WIDEST_COLUMN) for each in widths]
    lines, limits = [], iter(most_lines)
    for *cells, last in rows:
        padding = (" " * (size - cell.cell_len) + GAP for cell, size in zip(cells, widths, strict=False))
        start = Text.assemble(*(part for pair in zip(cells, padding, strict=True) for part in pair))
        indent = start.cell_len
        first, *rest = wrap(last, room and max(room - indent, 20), next(limits, None))
        lines += [start + first, *(Text(" " * indent) + line for line in rest)]
    return lines


def heading(*titles: str) -> list[Text]:
    return [Text(title, "dim") for title in titles]
