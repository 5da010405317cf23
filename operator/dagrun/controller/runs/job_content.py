"""Evaluates what an attempt's Job runs: on the event loop where that is quick, and otherwise in a thread."""

from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from dagrun.controller.runs.services import Services
from dagrun.definition.cel.expressions import Tally, UnfinishedError
from dagrun.definition.model import Work
from dagrun.definition.node_expressions import QUICK, Evaluation


async def job_content(
    services: Services, run_uid: str, evaluation: Evaluation, waiting: AbstractAsyncContextManager[None] | None = None
) -> tuple[Work, dict[str, str]]:
    """Returns the work and its inputs, or raises NodeError. `waiting` surrounds the wait for a thread."""
    await services.take_turn(run_uid)
    try:
        return evaluation.job(Tally(allowance=QUICK))
    except UnfinishedError:
        async with waiting or nullcontext():
            return await services.leadership.workers.run(services.namespace, partial(evaluation.job, Tally()))
