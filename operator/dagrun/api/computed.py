"""Lets a field hold `${{ CEL }}` in place of a value of its own type."""

from typing import Annotated, TypeVar

from pydantic import (
    GetJsonSchemaHandler,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
)
from pydantic_core import CoreSchema

from dagrun.api.base import Json, JsonObject

T = TypeVar("T")

OPENING = "${{"
MAY_BE_COMPUTED = "x-dagrun-computable"
"""Marks such a field in a JSON schema."""
EVALUATED = {"evaluated": True}
"""The validation context for a value that an expression gave, in which `${{` is only text."""


def is_computed(value: Json) -> bool:
    return isinstance(value, str) and OPENING in value


def _validate(value: Json, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Json:
    return value if is_computed(value) and info.context != EVALUATED else handler(value)


def _serialize(value: Json, handler: SerializerFunctionWrapHandler) -> Json:
    return value if is_computed(value) else handler(value)


class _MarksSchema:
    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonObject:
        return handler(schema) | {MAY_BE_COMPUTED: True}


Computable = Annotated[T, WrapValidator(_validate), WrapSerializer(_serialize), _MarksSchema()]
