"""Declares to protobuf the fields of CEL's syntax.proto and checked.proto that dagrun reads and writes.

CEL's generated classes are only published in xds-protos, which needs grpcio and overwrites files of other packages.
A nested expression is declared as bytes and parsed by itself, because protobuf refuses more than 100 levels.
"""

from functools import cache
from types import SimpleNamespace

# For each message, its fields by name: their number and their type. A type in a list is repeated.
_SCHEMA: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Any": {"type_url": (1, "string"), "value": (2, "bytes")},
    "ParsedExpr": {"expr": (2, "bytes")},
    "CheckedExpr": {"type_map": (3, ["TypeMapEntry"]), "expr": (4, "bytes")},
    "TypeMapEntry": {"key": (1, "int64"), "value": (2, "Type")},
    "Type": {
        "primitive": (3, "int32"),
        "well_known": (5, "int32"),
        "type": (11, "bytes"),
        "abstract_type": (14, "bytes"),
    },
    "Expr": {
        "id": (2, "int64"),
        "const_expr": (3, "bytes"),
        "ident_expr": (4, "Ident"),
        "select_expr": (5, "Select"),
        "call_expr": (6, "Call"),
        "list_expr": (7, "CreateList"),
        "struct_expr": (8, "CreateStruct"),
        "comprehension_expr": (9, "Comprehension"),
    },
    "Constant": {"int64_value": (3, "int64"), "string_value": (6, "string")},
    "Ident": {"name": (1, "string")},
    "Select": {"operand": (1, "bytes"), "field": (2, "string"), "test_only": (3, "bool")},
    "Call": {"target": (1, "bytes"), "function": (2, "string"), "args": (3, ["bytes"])},
    "CreateList": {"elements": (1, ["bytes"]), "optional_indices": (2, ["int32"])},
    "CreateStruct": {"message_name": (1, "string"), "entries": (2, ["Entry"])},
    "Entry": {"id": (1, "int64"), "map_key": (3, "bytes"), "value": (4, "bytes"), "optional_entry": (5, "bool")},
    "Comprehension": {
        "iter_var": (1, "string"),
        "iter_range": (2, "bytes"),
        "accu_var": (3, "string"),
        "accu_init": (4, "bytes"),
        "loop_condition": (5, "bytes"),
        "loop_step": (6, "bytes"),
        "result": (7, "bytes"),
    },
}


@cache
def messages() -> SimpleNamespace:
    """Returns the message classes by name. Imports protobuf, which commands that compile nothing do not wait for."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="cel.proto")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if isinstance(declared, list) else field.LABEL_OPTIONAL
            kind = declared[0] if isinstance(declared, list) else declared
            if kind in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    return SimpleNamespace(**message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))
