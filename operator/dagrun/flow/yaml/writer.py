"""Writes YAML that kubectl, the loader and PyYAML all read back as the same values."""

from collections.abc import Iterable

import yaml

from dagrun.api.base import Json
from dagrun.flow.diagnostics import CURLY_QUOTES
from dagrun.flow.yaml.scalars import unquoted


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True


def _needs_quotes(text: str) -> bool:
    try:
        return unquoted(text) != text or text[0] in CURLY_QUOTES
    except ValueError:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if not text.replace("\n", "").isprintable() or _needs_quotes(text):
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def write_yaml(documents: Iterable[Json]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
