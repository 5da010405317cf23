"""Tells apart the ways in which admission control refuses a call."""

from dagrun.kube.api import ApiError

_QUOTA_REFUSALS = ("exceeded quota", "status unknown for quota")


def by_resource_quota(error: ApiError) -> bool:
    """Returns whether a ResourceQuota has no room for the object, which may change at any time."""
    return error.status == 403 and any(text in error.message for text in _QUOTA_REFUSALS)


def by_policy(error: ApiError) -> bool:
    """Returns whether repeating the call is unlikely to help soon.

    A webhook that is down and fails closed gives a server error, but blocks the call as surely as one that says no.
    """
    return not error.transient or "failed calling webhook" in error.message


def cause_of(error: Exception) -> str:
    """Returns the server's words without the object's name, so that one cause always reads the same."""
    return str(error).split(" is forbidden: ", 1)[-1]
