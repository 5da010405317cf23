"""Replaces each `scriptFile` of an object by a `script` with that file's text."""

from collections.abc import Callable, Iterator
from pathlib import Path

from dagrun.api.spec import MAX_TEXT_BYTES
from dagrun.definition.problems import quote
from dagrun.flow.diagnostics import Diagnostic, InputError, Source
from dagrun.flow.located import MAX_BYTES, Located

FIELD = "scriptFile"
# A script of the largest size in UTF-32, with a carriage return on every line.
_MOST_READ = 8 * MAX_TEXT_BYTES + 4


def inline_scripts(root: Located, source: Source, folder: Path, decode: Callable[[bytes, str], str]) -> bool:
    """Inlines the files, whose names are relative to `folder`, and returns whether there were any."""
    faults, size = [], 0
    bodies = [body for body in _bodies(root) if FIELD in body]
    for body in bodies:
        named = body.pop(FIELD, None)
        if named is None or named.value is None:  # A YAML alias may share the body.
            continue
        try:
            if body.keys() & {"script", "command"}:
                raise ValueError("cannot be set together with script or command")
            text = decode(_read(named.value, folder), str(folder / str(named.value)))
            body["script"] = Located(text, named.offset, named.key_offset)
            if (size := size + len(text)) > MAX_BYTES:
                raise source.error(named.offset, f"{FIELD}: the scripts up to here pass {MAX_BYTES >> 20} MB")
        except ValueError as error:
            faults.append(Diagnostic(source, named.offset, f"{FIELD}: {error}"))
    if faults:
        raise InputError(*sorted(faults, key=lambda fault: fault.offset))
    return bool(bodies)


def _read(name: object, folder: Path) -> bytes:
    """Reads a file under the manifest's folder or the working one. A stranger's manifest must not send off others."""
    if not isinstance(name, str) or not name:
        raise ValueError("must be the name of a file")
    try:
        path = (folder / name).resolve()
        if not any(path.is_relative_to(each.resolve()) for each in (folder, Path.cwd())):
            raise ValueError(f"{quote(name)} is outside this file's folder and the working folder")
        if path.exists() and not path.is_file():
            raise ValueError(f"{quote(name)} is no file")
        with path.open("rb") as file:
            data = file.read(_MOST_READ + 1)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise ValueError(f"{quote(name)} cannot be read: {cause.lower()}") from None
    if len(data) > _MOST_READ:
        raise ValueError(f"{quote(name)} has more than {MAX_TEXT_BYTES >> 10} KiB; put it in the image")
    return data


def _bodies(root: Located) -> Iterator[dict[str, Located]]:
    """Yields the members of every node body at any depth. The object need not be valid."""
    spec = root.member("spec")
    if spec and (run := spec.member("runTemplate")):
        spec = run.member("spec")
    if spec is None:
        return
    templates = spec.member("templates")
    found = [spec, *filter(None, [spec.member("defaults")])]
    found += templates.value.values() if templates and isinstance(templates.value, dict) else ()
    for each in found:  # A sub-graph adds its nodes.
        for nodes in filter(None, (each.member("nodes"), each.member("finally"))):
            found += nodes.value if isinstance(nodes.value, list) else ()
        if each is not spec and isinstance(each.value, dict):
            yield each.value
