"""A Tally's allowance stops evaluations early, and a LazyList is parsed only as far as it is read."""

import weakref

import pytest

from dagrun.definition.cel.expressions import (
    ExpressionError,
    LazyList,
    OverBudgetError,
    Tally,
    UnfinishedError,
    compile_expression,
)
from dagrun.definition.cel.numbers import read_json, write_json
from tests.definition.builders import lazy

INTS = {"result": list(range(10_000))}


class Results:
    """A fan-out's result that counts how often its elements are parsed, and how many of them are alive at once."""

    class Marker:
        pass

    def __init__(self, length, text_size=4000):
        self.parsed = self.most_alive = 0
        self._alive = weakref.WeakSet()
        self.list = LazyList(length, self._element, lambda position: text_size)

    def _element(self, position):
        self._alive.add(marker := self.Marker())
        self.parsed += 1
        self.most_alive = max(self.most_alive, len(self._alive))
        return {"loss": position, "ok": True, "data": {"log": "x" * 4000, "marker": marker}}

    def evaluate(self, text, tally=None):
        bindings = {"result": self.list, "nodes": {"a": {"phase": "Succeeded", "result": self.list}}}
        return compile_expression(text).evaluate(bindings, tally)


@pytest.mark.parametrize(
    "text",
    [
        "result.map(x, x + 1)",
        "size(result.map(x, x + 1)) > 0 || true",
        "size(result.map(x, x + 1)) < 0 && false",
        "[0, 1].exists(a, a == 1 || result.all(x, x >= 0))",
        "cel.bind(unused, result.map(x, x + 1), 1)",
        "result.map(a, result.map(b, b))",
    ],
)
def test_an_evaluation_stops_where_the_allowance_ends(text):
    tally = Tally(spent=3, allowance=3.01)
    with pytest.raises(UnfinishedError) as raised:
        compile_expression(text).evaluate(INTS, tally)
    assert not isinstance(raised.value, ExpressionError)
    assert 3.005 < tally.spent < 3.011
    assert tally.work > tally.allowance


def test_the_budget_decides_when_it_ends_before_the_allowance():
    with pytest.raises(OverBudgetError):
        compile_expression("lists.range(1000000)").evaluate({}, Tally(allowance=1.5))


def test_parsing_and_overhead_count_as_work_but_are_not_spent():
    tally = Tally(allowance=0.01)
    tally.reserve_parsing(1000)
    assert tally.spent == 0 < (parsing := tally.work)
    compile_expression("'a'").evaluate({}, tally)
    assert tally.work - tally.spent > parsing
    with pytest.raises(UnfinishedError):
        tally.reserve_parsing(1_000_000)


@pytest.mark.parametrize(
    ("text", "value", "parsed"),
    [
        ("size(result)", 3000, 0),
        ("has(nodes.a.result)", True, 0),
        ("nodes.a.result[5].loss", 5, 1),
        ("result.map(r, r.loss)", list(range(3000)), 3000),
        ("result.map(r, r.loss + 1)[7]", 8, 3000),
        ("size(result.filter(r, r.ok))", 3000, 3000),
        ("result.filter(r, r.loss > 6)[0].loss", 7, 3001),
        ("size(result.map(r, r['data'])[9].log)", 4000, 3001),
        ("result.all(r, r.ok)", True, 3000),
        ("result.exists(r, r.loss == 9)", True, 10),
        ("result.exists_one(r, r.loss == 9)", True, 3000),
        ("lists.range(3000).all(i, result[0].ok)", True, 2),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_lazy_list_is_read_one_element_at_a_time(text, value, parsed):
    results = Results(3000)
    assert results.evaluate(text) == value
    assert results.parsed == parsed
    assert results.most_alive <= 3


def test_a_second_pass_keeps_few_elements():
    results = Results(3000)
    assert results.evaluate("result.filter(r, r.ok).map(r, r.loss)") == list(range(3000))
    assert results.most_alive < 600


@pytest.mark.parametrize("text", ["result", "nodes", "result + [1]", "result.distinct()", "result.join()"])
def test_building_a_lazy_list_stops_when_the_budget_is_spent(text):
    results = Results(100_000)
    with pytest.raises(OverBudgetError):
        results.evaluate(text)
    assert results.parsed < 5000


def test_parsing_is_counted_before_it_is_done():
    results = Results(10, text_size=1_000_000)
    with pytest.raises(UnfinishedError):
        results.evaluate("result[0].ok || true", Tally(allowance=0.01))
    assert results.parsed == 0


def test_two_passes_are_allowed_whatever_the_size_and_endless_ones_are_not():
    assert Results(100, text_size=10**8).evaluate("result.all(r, r.ok) && result.all(r, r.ok)") is True
    results = Results(100, text_size=10**6)
    with pytest.raises(OverBudgetError):
        results.evaluate("result.all(a, result.all(b, b.ok)) || true")
    assert results.parsed < 500


@pytest.mark.parametrize(
    "text",
    [
        *("result", "nodes", "nodes.a", "[1, 2].map(x, result)", "[1, 2].map(x, result).distinct()", "result[1.0]"),
        *("result.map(r, r.v)", "result.map(r, r.a).map(a, a.b).flatten()", "result.filter(r, r.v > 1.0).map(r, r.a)"),
        *("result.map(r, r.s).join('-')", "result.map(r, r.nul) + []", "result.map(r, r.no)", "result[?5].orValue(1)"),
        *("result.a", "result[2]", "nodes[result]", "[1].all(x, result)", "string(result)", "result.split('a')"),
        *("nodes.a.?result.orValue([])", "result.sortBy(r, -r.v)", "type(result) == list", "result == nodes.a.result"),
    ],
)
def test_a_lazy_list_gives_what_a_plain_one_gives(text):
    def outcome(result):
        try:
            return write_json(compile_expression(text).evaluate({"result": result, "nodes": {"a": {"result": result}}}))
        except ExpressionError as error:
            return f"error: {error}"

    rows = read_json(
        '[{"v": 1.10, "a": {"b": [1]}, "s": "x", "nul": "\\u0000"}, {"v": 0.5, "a": {"b": []}, "s": "y", "nul": ""}]'
    )
    assert outcome(lazy(rows)) == outcome(rows)
