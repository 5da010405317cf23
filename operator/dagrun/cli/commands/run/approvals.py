"""Finds the answers to a local run's approvals: in the options, or else on standard input."""

import asyncio
import getpass
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from dagrun.api.base import JsonObject
from dagrun.api.messages import clip
from dagrun.api.phases import NodeKind, NodePhase, Outcome
from dagrun.api.spec import Action
from dagrun.api.status import NodeStatus
from dagrun.cli.output import terminal
from dagrun.cli.target import fail
from dagrun.client.values import exact_json_or_text
from dagrun.client.views import RunView
from dagrun.definition.problems import Hints, quote
from dagrun.local.refusals import nodes_of
from dagrun.local.runner import Runner
from dagrun.local.runs import LocalRun
from dagrun.local.threads import in_thread

_ITEM_NUMBER = re.compile(r"\[[0-9]+\]")
_VERDICTS = {"y": Action.APPROVE, "yes": Action.APPROVE, "n": Action.REJECT, "no": Action.REJECT}


def _request(action: Action, text: str) -> JsonObject:
    request: JsonObject = {"action": action.value}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        request["by"] = getpass.getuser()
    if not text:
        return request
    return request | (
        {"value": exact_json_or_text(text)} if action is Action.APPROVE else {"message": clip(text, 1000)}
    )


def _read_line() -> str | None:
    """Returns the next line, or None at the end. With no buffer, it holds no lock that the command's exit needs."""
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as stream:
        return stream.readline().decode(errors="replace") or None
    return None


class Answers:
    def __init__(self, approved: Sequence[str], rejected: Sequence[str], runs: Sequence[LocalRun]) -> None:
        self._given: dict[str, JsonObject] = {}
        self._typed: asyncio.Future[str | None] | None = None
        paths = [path for run in runs for path, node in nodes_of(run.definition) if node.approval is not None]
        last_names = {path.rpartition("/")[2] for path in paths}
        for action, options in ((Action.APPROVE, approved), (Action.REJECT, rejected)):
            for name, _, text in (each.partition("=") for each in options):
                if _ITEM_NUMBER.sub("", name).rpartition("/")[2] not in last_names:
                    fail(f"--{action.lower()}: there is no approval {quote(name)}{Hints().nearest(name, paths)}")
                if name in self._given:
                    fail(f"--{action.lower()}: {quote(name)} has an answer already")
                self._given[name] = _request(action, text.encode(errors="replace").decode())

    def given_for(self, path: str) -> JsonObject | None:
        """Returns the option's answer. Its name may leave out the items' numbers, and the sub-graphs around."""
        declared = _ITEM_NUMBER.sub("", path)
        return next(filter(None, map(self._given.get, (path, declared, declared.rpartition("/")[2]))), None)

    def forget_options(self) -> None:
        """Has further answers asked for, since one was refused."""
        self._given.clear()

    async def ask(self, row: NodeStatus) -> JsonObject | None:
        """Asks for an answer. If standard input has none, a node with a timeout is left to it, and others rejected."""
        terminal.note(f"{row.name} waits for an approval" + (f": {row.message}" if row.message else ""))
        while True:
            terminal.note("answer y [VALUE], or n [REASON]:")
            if (line := await self._next_line()) is None:
                break
            word, _, text = line.strip().partition(" ")
            if action := _VERDICTS.get(word.lower()):
                return _request(action, text.strip())
        cause = f"standard input has no answer; pass --approve {row.name}"
        if row.deadline is None:
            return _request(Action.REJECT, cause)
        terminal.note(f"{cause}, or wait for its timeout")
        return None

    async def _next_line(self) -> str | None:
        """Waits for a line. A read that a timeout has left open serves the next question."""
        self._typed = self._typed or in_thread(_read_line)
        line = await asyncio.shield(self._typed)
        self._typed = None
        return line


class Approvals:
    """Passes the answers on to the runs: at once those that the options give, and the others one question at a time."""

    def __init__(
        self, answers: Answers, runner: Runner, before_question: Callable[[], None], after_question: Callable[[], None]
    ) -> None:
        self._answers, self._runner = answers, runner
        self._before_question, self._after_question = before_question, after_question
        self._answered: set[tuple[str, str, int | None]] = set()
        self._refused: set[tuple[str, str]] = set()
        self._question: tuple[LocalRun, str, asyncio.Task[None]] | None = None

    @property
    def is_asking(self) -> bool:
        return self._question is not None

    def answer(self, views: Sequence[tuple[LocalRun, RunView]]) -> None:
        """Deals with the approvals that wait in these runs, and drops a question that is no longer open."""
        for run, view in views:
            self._note_refusals(run, view)
        waiting = [(run, row) for run, view in views for row in view.nodes if _asks(row)]
        if self._question and self._question[:2] not in [(run, row.name) for run, row in waiting]:
            self._question[2].cancel()
        for run, row in waiting:
            if (run.id.uid, row.name, row.attempt) in self._answered:
                continue
            if request := self._answers.given_for(row.name):
                self._runner.edit(run, request=request | {"nodes": [row.name]})
            elif self._question is None:
                self._before_question()
                self._question = run, row.name, self._runner.spawn(self._ask(run, row))
            else:
                continue
            self._answered.add((run.id.uid, row.name, row.attempt))

    def _note_refusals(self, run: LocalRun, view: RunView) -> None:
        for answer in view.run.status.requests or ():
            if answer.outcome is Outcome.REFUSED and (run.id.uid, answer.id) not in self._refused:
                self._refused.add((run.id.uid, answer.id))
                self._answered.clear()
                self._answers.forget_options()
                terminal.note(f"error: {answer.message}")

    async def _ask(self, run: LocalRun, row: NodeStatus) -> None:
        try:
            if request := await self._answers.ask(row):
                self._runner.edit(run, request=request | {"nodes": [row.name]})
        finally:
            self._question = None
            self._after_question()


def _asks(row: NodeStatus) -> bool:
    return row.phase is NodePhase.WAITING and row.kind is NodeKind.APPROVAL and row.items is None
