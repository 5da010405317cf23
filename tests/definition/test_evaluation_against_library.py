"""dagrun evaluates loops and lookups itself. On random expressions it must agree with the CEL library."""

from random import Random

import pytest

from dagrun.definition.cel import library
from dagrun.definition.cel.expressions import ExpressionError, Tally, UnfinishedError, compile_expression
from dagrun.definition.cel.numbers import plain, read_json, write_json
from tests.definition.builders import lazy

PARAMS = read_json(
    '{"i": 2, "d": 1.50, "s": "ab", "b": true, "ints": [3, 0, 1, 3], "none": [], "mixed": [1, "a", null, 2.0],'
    ' "map": {"a": 1, "b": 0}, "rows": [{"a": 1}, {"a": 0, "b": 5}]}'
)
# For each type its forms, in which <type> is a hole, and # is a new variable that the holes after it may read.
FORMS = {
    "int": [
        *("<int> + <int>", "<int> / <int>", "<bool> ? <int> : <int>", "size(<list>)", "size(<map>)", "size(<string>)"),
        *("<list>[<int>]", "<map>[<string>]", "<map>.a", "<map>.?b.orValue(<int>)", "<list>[?<int>].orValue(<int>)"),
        *("cel.bind(#, <int>, <int>)", "params.rows[<int>].b", "int(params.d * 2.0)", "<list>[dyn(1.0)]"),
    ],
    "bool": [
        *("<bool> && <bool>", "<bool> || <bool>", "!<bool>", "<int> < <int>", "<list> == <list>", "<int> in <list>"),
        *("<string> in <map>", "has(<map>.b)", "<list>.all(#, <bool>)", "<list>.exists(#, <bool>)"),
        *("<list>.exists_one(#, <bool>)", "<string>.contains(<string>)", "<map>.exists(key, key == <string>)"),
    ],
    "list": [
        *("[<int>, <int>]", "<list> + <list>", "<list>.map(#, <int>)", "<list>.filter(#, <bool>)"),
        *("<list>.map(#, <bool>, <int>)", "lists.range(<int>)", "<list>.distinct()", "params.rows.map(row, row.a)"),
    ],
    "map": ["{'a': <int>, 'b': <int>}", "{<string>: <int>}", "params.rows[<int>]", "<bool> ? <map> : <map>"],
    "string": ["<string> + <string>", "string(<int>)", "<string>.replace('a', <string>)"],
}
LEAVES = {
    "int": ["0", "1", "2", "params.i", "params['i']", "params.absent", "params.mixed[1]"],
    "bool": ["true", "false", "params.b", "params.d > 1.0", "params.absent"],
    "list": ["params.ints", "params.ints", "params.none", "params.mixed", "[1, 2]"],
    "map": ["params.map", "{'a': 2}"],
    "string": ["'a'", "'b'", "params.s"],
}
FAILED = "an error"


def draw(random, kind, depth, variables=()):
    if depth == 0 or random.random() < 0.15:
        return random.choice([*LEAVES[kind], *(variables * 4 if kind == "int" else ())])
    first, *holes = random.choice(FORMS[kind]).replace(" < ", " \0 ").split("<")
    text, name = first, f"v{len(variables)}"
    for hole in holes:
        wanted, _, after = hole.partition(">")
        in_scope = "#" in text and not text.endswith("bind(#, ")
        text += f"({draw(random, wanted, depth - 1, (*variables, name) if in_scope else variables)}){after}"
    return text.replace("#", name).replace("\0", "<")


def by_library(text):
    value = library._environment().compile(text).eval(data={"params": plain(PARAMS)})
    return FAILED if value.type().name() == "ERROR" else value.plain_value()


def by_dagrun(text):
    expression = compile_expression(text)
    try:
        return plain(expression.evaluate({"params": PARAMS}))
    except ExpressionError:
        return FAILED


@pytest.mark.parametrize("kind", FORMS)
def test_random_expressions_give_what_the_library_gives(kind):
    random = Random(kind)
    texts = [draw(random, kind, random.randint(1, 4)) for _ in range(400)]
    results = {text: (by_dagrun(text), by_library(text)) for text in texts}
    assert {text: pair for text, pair in results.items() if pair[0] != pair[1]} == {}
    assert sum(ours != FAILED for ours, _ in results.values()) > len(results) / 3


def outcome(expression, params, tally):
    try:
        return write_json(expression.evaluate({"params": params}, tally))
    except ExpressionError as error:
        return type(error), str(error)


def random_expressions(kind):
    random = Random(kind)
    return [compile_expression(draw(random, kind, random.randint(1, 4))) for _ in range(300)]


@pytest.mark.parametrize("kind", FORMS)
def test_random_expressions_give_and_cost_the_same_with_lazy_lists(kind):
    params = {name: lazy(value) if isinstance(value, list) else value for name, value in PARAMS.items()}
    for expression in random_expressions(kind):
        with_lazy, with_plain = Tally(), Tally()
        assert outcome(expression, params, with_lazy) == outcome(expression, PARAMS, with_plain), expression
        assert with_lazy.spent == pytest.approx(with_plain.spent), expression


@pytest.mark.parametrize("kind", FORMS)
def test_random_expressions_are_unfinished_with_any_allowance_below_their_work(kind):
    params = {name: lazy(value) if isinstance(value, list) else value for name, value in PARAMS.items()}
    random = Random(kind)
    for expression in random_expressions(kind):
        expected = outcome(expression, params, whole := Tally())
        assert outcome(expression, params, Tally(allowance=whole.work * 1.001)) == expected, expression
        with pytest.raises(UnfinishedError):
            outcome(expression, params, Tally(allowance=whole.work * random.uniform(0, 0.999)))
