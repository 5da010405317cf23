"""A result reaches the next node as it was written, and is still a number where one is needed."""

import json

import pytest

from dagrun.definition.cel.numbers import read_json, show_json
from tests.engine.rig import Rig, node


def received(result, expression="result"):
    rig = Rig()
    rig.apply(node("a"), node("b", "a", inputs={"V": expression}))
    rig.cap(nodes=1)
    rig.apply(node("other"), run="other")
    rig.end("a", result=result)
    rig.restart()
    rig.end("other", run="other")
    return rig.inputs("b")["V"]


@pytest.mark.parametrize(
    "text",
    ["1.10", "12345e6", "1E5", "1e-7", "0.50", "1.0", "-0", "-0.0", "007", "1e400", "9" * 30, "0." + "3" * 30, "1.5"],
)
def test_a_number_arrives_as_it_was_written(text):
    assert received(f"{text}\n") == text


@pytest.mark.parametrize(
    ("result", "expression", "expected"),
    [
        ('{"v": 1.10}', "result.v", "1.10"),
        ('{"v": [1.10, "é"], "a": null}', "result", '{"a":null,"v":[1.10,"é"]}'),
        ('{"v": 1.10}', "result.?v.orValue('none')", "1.10"),
        ("1.10", "nodes['a'].result", "1.10"),
        ("1.10", "'v' + string(result)", "v1.10"),
        ("9" * 40, "'v' + string(result)", "v" + "9" * 40),
        ("1.10", "result > 1.0 ? result : 0.0", "1.10"),
        ("1.10", "{'tag': result}", '{"tag":1.10}'),
        ("[1.1, 1.10]", "result + [2]", "[1.1,1.10,2]"),
        ("[1.20, 1.10]", "result.filter(each, each < 1.15)", "[1.10]"),
        ("[1.20, 1.10]", "result.sort()[0]", "1.10"),
        ("1.10", "result * 2.0", "2.2"),
        ("1.10", "result + 0.0", "1.1"),
        ("1.10", "double(result)", "1.1"),
        ("1.10", "result == 1.1", "true"),
        ("1e0", "['x', 'y'][int(result)]", "y"),
    ],
)
def test_an_expression_keeps_the_text_of_a_number_that_it_passes_on_and_computes_with_its_value(
    result, expression, expected
):
    assert received(result, expression) == expected


def test_the_text_survives_a_fan_out_in_both_directions():
    rig = Rig(nodes=1)
    each = node("each", "a", forEach="result", inputs={"V": "item"})
    rig.apply(node("a"), each, node("b", "each", inputs={"V": "result"}))
    rig.end("a", result="[1.10, 12345e6]")
    for index in range(2):
        rig.end(f"each[{index}]", result=rig.inputs(f"each[{index}]")["V"])
        rig.restart()
    assert rig.inputs("b") == {"V": "[1.10,12345e6]"}


@pytest.mark.parametrize("indent", [None, 2])
def test_a_result_is_shown_as_json_would_lay_it_out_with_its_numbers_as_written(indent):
    text = '{"b": [1.10, {}, {"é\\n": [null]}], "a": []}'
    expected = json.dumps(json.loads(text), indent=indent, ensure_ascii=False).replace("1.1", "1.10")
    assert show_json(read_json(text), indent) == expected
