"""Defines what every model shares: camel-case names, and the types for durations, quantities and times."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal, DecimalException
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema
from pydantic.alias_generators import to_camel

Json = Any
JsonObject = dict[str, Any]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,
    )

    def dump(self) -> JsonObject:
        """Returns the model as the cluster stores it: JSON values, without the fields that are None."""
        return self.model_dump(mode="json", exclude_none=True)


class SpecModel(Model):
    """What users write. An unknown field is an error, and so is a field's Python name."""

    model_config = ConfigDict(extra="forbid", validate_by_name=False)


def stored_size(value: Json) -> int:
    """Returns the value's size in bytes as the API server writes JSON, where <, > and & take six bytes each."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode()) + 5 * sum(map(text.count, "<>&"))


_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h|d)")
_DURATION = re.compile(f"(?:{_DURATION_PART.pattern})+")
_LONGEST_DURATION = 36500 * 86400


def parse_duration(value: object) -> float:
    """Returns the seconds in a duration such as `90s`, `1h30m`, `1.5h`, `500ms`, `7d` or a whole number."""
    seconds: float
    if type(value) is int and value >= 0:
        seconds = value
    elif isinstance(value, str) and value.isascii() and value.isdigit():
        seconds = float(value)
    elif isinstance(value, str) and _DURATION.fullmatch(value):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in _DURATION_PART.findall(value))
    else:
        raise ValueError(f"{value!r} is not a duration; write 90s, 5m, 1h30m, 1.5h, 500ms, 7d or whole seconds")
    if seconds > _LONGEST_DURATION:
        raise ValueError(f"{value!r} is longer than 100 years")
    return float(seconds)


def format_duration(seconds: float) -> str:
    """Returns the shortest text that `parse_duration` reads back as this duration, to the millisecond."""
    left = round(seconds * 1000)
    if left < 1000:
        return f"{left}ms" if left > 0 else "0s"
    text = ""
    for unit in "dhm":
        count, left = divmod(left, int(_UNITS[unit]) * 1000)
        text += f"{count}{unit}" if count else ""
    return text + (f"{left / 1000:g}s" if left else "")


_SUFFIXES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", start=1)},
}
QUANTITY_PATTERN = r"^\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2}$)?)([numkMGTPE]|[KMGTPE]i)?$"


@lru_cache(maxsize=1024, typed=True)
def parse_quantity(value: str | float) -> int:
    """Returns a Kubernetes quantity in thousandths, rounded up.

    The client library has a parser, but importing it costs more than the offline commands may take.
    """
    # The pattern is quadratic in a run of digits.
    match = re.fullmatch(QUANTITY_PATTERN, str(value)) if len(str(value)) <= 64 else None
    try:
        if match:
            return int((Decimal(match[1]) * _SUFFIXES[match[2] or ""] * 1000).to_integral_value("ROUND_CEILING"))
    except DecimalException:
        pass
    raise ValueError(f"{value!r} is not a quantity; write 2, 500m, 1.5 or 256Mi")


def format_quantity(thousandths: int) -> int | str:
    whole, rest = divmod(thousandths, 1000)
    if rest:
        return f"{thousandths}m"
    for suffix in ("Ti", "Gi", "Mi"):
        if whole and whole % _SUFFIXES[suffix] == 0:
            return f"{whole // _SUFFIXES[suffix]}{suffix}"
    return whole


def parse_time(value: object) -> object:
    """Converts RFC 3339 text to seconds since the epoch, and returns any other value unchanged."""
    return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else value


def format_time(seconds: float) -> str:
    moment = datetime.fromtimestamp(round(seconds, 3), UTC)
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds").replace("+00:00", "Z")


def _check_duration(value: Any) -> Any:
    parse_duration(value)
    return value


def parse_moment(value: object, now: float) -> float:
    """Returns the time that an RFC 3339 timestamp names, or that lies a duration after `now`."""
    if not (isinstance(value, str) and re.match(r"[0-9]{4}-", value)):
        return now + parse_duration(value)
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(value)).tzinfo and 1970 < moment.year < 9999:
            return moment.timestamp()
    raise ValueError(f"{value!r} is not a time with a zone; write 2030-01-31T18:00:00Z")


def _check_moment(value: Any) -> Any:
    parse_moment(value, 0)
    return value


def _check_quantity(value: Any) -> Any:
    parse_quantity(value if type(value) in (int, float, str) else repr(value))
    return value


def untyped(value_type: str = "") -> WithJsonSchema:
    """Returns a schema that accepts any JSON value, or any value of one type."""
    return WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True} | ({"type": value_type} if value_type else {}))


IntOrString = Annotated[int | str, WithJsonSchema({"x-kubernetes-int-or-string": True})]
Duration = Annotated[int | str, PlainValidator(_check_duration), WithJsonSchema({"x-kubernetes-int-or-string": True})]
DurationOrTime = Annotated[
    int | str, PlainValidator(_check_moment), WithJsonSchema({"x-kubernetes-int-or-string": True})
]
# Untyped, since `cpu: 0.5` is valid on a container and is neither an integer nor a string.
Quantity = Annotated[int | float | str, PlainValidator(_check_quantity), untyped()]
AnyJson = Annotated[Json, untyped()]
AnyObject = Annotated[JsonObject, untyped("object")]
# Seconds since the epoch in Python, RFC 3339 in the cluster.
Time = Annotated[
    float,
    BeforeValidator(parse_time),
    PlainSerializer(format_time, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
