"""Keeps a fault of the engine in one run from harming any other."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dagrun.engine.effects import Crashed, Effect
from dagrun.engine.facts import RunId


@contextmanager
def isolated(run: RunId, unload: Callable[[str], None], effects: list[Effect]) -> Iterator[None]:
    """Confines an exception to this run, which is unloaded and reported as `Crashed`. What it has stored stays."""
    try:
        yield
    except Exception as error:
        unload(run.uid)
        effects.append(Crashed(run, error))
