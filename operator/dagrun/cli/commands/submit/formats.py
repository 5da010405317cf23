"""Lists the formats that `dagrun submit --output` can print."""

from enum import StrEnum


class SubmitFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"
    NAME = "name"
