"""Keeps the pauses of Python's garbage collector short, however many runs are in memory.

A full collection walks every object, and holds up all runs meanwhile. So what survives one is frozen, and the next
walks only what is new. Frozen objects are still freed when nothing refers to them. Only cycles wait for a thaw.
"""

import asyncio
import gc

_LOOK_EVERY = 30.0
_THAW_AT_LEAST_EVERY = 3600.0
# Walking this many objects takes at most about a tenth of a second.
_FEW_OBJECTS = 150_000
_MOST_GROWTH = 2_000_000


async def keep_pauses_short() -> None:
    """Freezes the survivors of each full collection, and thaws them when that is quick or overdue, until cancelled."""
    loop, frozen_since_thaw = asyncio.get_running_loop(), False

    def freeze_survivors(phase: str, info: dict[str, int]) -> None:
        nonlocal frozen_since_thaw
        if phase == "stop" and info["generation"] == 2:
            gc.freeze()
            frozen_since_thaw = True

    gc.freeze()
    gc.set_threshold(10_000, 3, 3)  # A batch of events is mostly gone before this many objects have been made.
    gc.callbacks.append(freeze_survivors)
    thawed_at, survivors = loop.time(), 0
    try:
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            if not frozen_since_thaw:
                continue
            frozen = gc.get_freeze_count()
            if not _FEW_OBJECTS < frozen < survivors + _MOST_GROWTH or loop.time() > thawed_at + _THAW_AT_LEAST_EVERY:
                gc.unfreeze()
                gc.collect()
                thawed_at, survivors, frozen_since_thaw = loop.time(), gc.get_freeze_count(), False
    finally:
        gc.callbacks.remove(freeze_survivors)
