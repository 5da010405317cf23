"""Defines how a store or a transfer fails."""


class StoreError(Exception):
    """A store cannot be used, or has refused a call. The message names the cause, on one line."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient
        """Whether the same call may succeed later, with nothing changed."""


class MissingError(StoreError):
    """There is no such object."""


class DamagedError(StoreError):
    """An object does not hold what was stored."""
