"""Starts the command with garbage collection made rare.

Imports make many objects and hardly any garbage, and collecting it is a fifth of the start-up time.
"""

import gc

from dagrun.store.safe_exit import safe_exit


def launch() -> None:
    gc.set_threshold(100_000)
    with safe_exit():
        from dagrun.cli.main import main

        main()
