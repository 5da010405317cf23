"""Bridges the differences in syntax between libyaml, which dagrun parses with, and go-yaml v2, which kubectl does.

What only libyaml takes is refused. What only kubectl takes is swapped, character for character, for something that
libyaml takes, so every offset still points into the file.
"""

import re
from typing import Any

from dagrun.definition.problems import quote, shorten
from dagrun.flow.diagnostics import Source

# kubectl cuts a file into documents at these lines, before any parser sees it.
_TEXT_AFTER_SEPARATOR = re.compile(r"^---[^\S\n]*+([^\s#].*)", re.MULTILINE)
_COMMENT_AT_SEPARATOR = re.compile(r"^(?!---)(.*\n---)(#.*)", re.MULTILINE)
_END_WITHOUT_CONTENT = re.compile(r"^(?!---).*\n---.*\n(?:[ \t]*(?:#.*)?\n)*+(\.\.\.)\s", re.MULTILINE)
# In `[echo, total:]` kubectl takes the colon for text.
_COLON_AS_TEXT = re.compile(r""":(?=[,\]}])(?<![\s"'\[\]{},?]:)""")
_BACKSLASH_PAIR = re.compile(r"\\[\\']")
_ESCAPED_SLASH = re.compile(r"(?<!\\)(?:\\\\)*+(\\/)")
_TAG_BEFORE_COMMA = re.compile(r"(?:&\S+\s+)?![^\s,<]*,")
# Two characters that Unicode will never assign.
_COLON, _BACKSLASH = "\U0010fffe", "\U0010ffff"
_STAND_IN = re.compile(f"[{_COLON}{_BACKSLASH}]|\\\\U0010[fF]{{3}}[eEfF]")


class Dialect:
    """Gives libyaml the text to parse, and gives each scalar that it finds the text that kubectl would read."""

    def __init__(self, source: Source) -> None:
        self._source = source
        if found := _TEXT_AFTER_SEPARATOR.search(source.text):
            raise source.error(found.start(1), "kubectl allows only a comment after ---; start a new line here")
        text = source.text
        if "\n..." in text and (found := _END_WITHOUT_CONTENT.search(text)):
            raise source.error(found.start(1), "kubectl takes no ... after an empty document; remove it")
        if (mark := text.find("\n\ufeff")) >= 0:
            raise source.error(mark + 1, "kubectl takes a byte order mark (U+FEFF) only where a document starts")
        if "---#" in text:
            text = _COMMENT_AT_SEPARATOR.sub(lambda found: found[1] + " " * len(found[2]), text)
        self._has_stand_ins = False
        if not _STAND_IN.search(text):
            text = _BACKSLASH_PAIR.sub(lambda found: found[0].replace("\\'", f"{_BACKSLASH}'"), text)
            text = _COLON_AS_TEXT.sub(_COLON, text)
            self._has_stand_ins = not text.isascii()
        # kubectl ends the last line, which matters to a block of text that stands there.
        self.text = text if text.endswith("\n") else f"{text}\n"

    def scalar(self, event: Any, *, in_brackets: bool) -> str:
        """Returns the text of a scalar event. Raises InputError where kubectl would not parse it."""
        text: str = event.value
        start = event.start_mark.index
        if self._has_stand_ins:
            text = text.replace(_COLON, ":").replace(_BACKSLASH, "" if event.style == '"' else "\\")
        if in_brackets and not event.style and "?" in text:
            message = f"kubectl takes no ? in unquoted text inside [ ] or {{ }}; write {quote(shorten(text, 80))}"
            raise self._source.error(start, message)
        if (
            event.style == '"'
            and "/" in text
            and (found := _ESCAPED_SLASH.search(self.text, start, event.end_mark.index))
        ):
            raise self._source.error(found.start(1), "kubectl does not know the escape \\/ in YAML; write /")
        if event.tag and _TAG_BEFORE_COMMA.match(self.text, start):
            raise self._source.error(start, "YAML takes what starts with ! for a tag; put this text in quotes")
        return text

    def check_directives(self, event: Any) -> None:
        """Raises InputError for a document start that has a %YAML or %TAG line, which kubectl cuts off from it."""
        if event.version or event.tags:
            raise self._source.error(event.start_mark.index, "kubectl takes no %YAML or %TAG line; remove it")


def allowed_alias_share(values: int) -> float:
    """Returns how much of a document of this many values go-yaml lets come from aliases."""
    if values <= 1000:
        return 1
    return 0.99 - 0.89 * min(max(values - 400_000, 0) / 3_600_000, 1)
