"""Converts the merged fields of a node body to the values that the engine works with."""

from dagrun.api.base import JsonObject, parse_duration
from dagrun.definition.model import DEFAULT_START_TIMEOUT, Retries, Work

FAN_OUT_FIELDS = frozenset({"maxParallel", "allowFailure"})
"""With `forEach`, these belong to the fan-out and not to each item."""
SETTING_FIELDS = ("timeout", "startTimeout", "retries", "retryPolicy", "approval", "wait", *sorted(FAN_OUT_FIELDS))
TUNING_FIELDS = frozenset({"timeout", "startTimeout", "retries", "retryPolicy", "resources", "maxParallel"})


def seconds(duration: int | str | None) -> float | None:
    return None if duration is None else parse_duration(duration)


def work_of(pod: JsonObject, fields: JsonObject) -> Work:
    script = fields.get("script")
    return Work(pod, script, tuple(fields["interpreter"]) if script is not None and "interpreter" in fields else None)


def settings_of(fields: JsonObject) -> JsonObject:
    """Returns the fields of a NodeDefinition that `SETTING_FIELDS` give."""
    allowed = fields.get("allowFailure", False)
    return {
        "allow_failure": allowed is True,
        "allowed_failures": allowed["max"] if isinstance(allowed, dict) else 0,
        "max_parallel": fields.get("maxParallel"),
        "timeout": seconds(fields.get("timeout")),
        "start_timeout": seconds(fields.get("startTimeout")) or DEFAULT_START_TIMEOUT,
        "retries": _retries(fields.get("retries", 0), fields.get("retryPolicy", {})),
        "approval": fields.get("approval"),
        "wait": fields.get("wait"),
    }


def _retries(limit: int, policy: JsonObject) -> Retries:
    codes = policy.get("exitCodes")
    given: JsonObject = {
        "delay": seconds(policy.get("delay")),
        "factor": policy.get("factor") and float(policy["factor"]),
        "max_delay": seconds(policy.get("maxDelay")),
        "exit_codes": None if codes is None else frozenset(codes),
        "disruptions": policy.get("disruptions"),
        "raises_memory": policy.get("onOOM") is not None,
    }
    return Retries(limit, **{name: value for name, value in given.items() if value is not None})
