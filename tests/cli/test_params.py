import pytest

from dagrun.cli.params import split_params, typed_params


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
