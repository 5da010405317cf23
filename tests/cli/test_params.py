import pytest

from dagrun.cli.params import split_params, typed_params
from dagrun.client.values import exact_json_or_text


@pytest.mark.parametrize(
    ("text", "default", "value"),
    [
        ("3", 1, 3),
        ("[1, 2]", None, [1, 2]),
        ("false", True, False),
        ("1.10", "1.9", "1.10"),
        ("a=b $(X)", None, "a=b $(X)"),
        ("", None, ""),
        ("007", None, "007"),
        ("NaN", None, "NaN"),
        ("1e999", None, "1e999"),
        ("99999999999999999999", None, "99999999999999999999"),
    ],
)
def test_a_value_is_json_unless_that_would_change_it_or_its_default_is_text(text, default, value):
    assert typed_params(split_params([f"key={text}"]), {"key": default}) == {"key": value}


def test_a_declared_type_decides_whether_a_param_is_text():
    specs = {"tag": {"type": "string"}, "count": {"type": "integer"}, "mode": {"enum": ["1.10", "2"]}}
    given = {"tag": "1.10", "count": "3", "mode": "1.10"}
    assert typed_params(given, {"count": "many"}, specs) == {"tag": "1.10", "count": 3, "mode": "1.10"}


@pytest.mark.parametrize(
    ("text", "value"), [("1.10", "1.10"), ("12345e6", "12345e6"), ("2.0", "2.0"), ("1.5", 1.5), ("3", 3), ("[1]", [1])]
)
def test_an_approvals_value_keeps_its_spelling(text, value):
    assert exact_json_or_text(text) == value
