import gc
import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dagrun.definition.cel import library
from dagrun.definition.cel.expressions import ExpressionError, OverBudgetError, Tally, compile_expression
from dagrun.definition.check import check_object

DOC = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
LARGE = {
    "ints": list(range(10_000)),
    "files": [{"name": f"file-{index}.csv", "rows": index} for index in range(10_000)],
    "table": {f"k{index}": index for index in range(10_000)},
    "text": "a" * 500_000,
}


def evaluate(text, /, **params):
    return compile_expression(text).evaluate({"params": params})


def nested(outer, innermost, times):
    return reduce(lambda text, _: outer.replace("@", text), range(times), innermost)


def test_the_examples_in_the_docs_give_the_values_shown():
    params = json.loads(re.search(r"```json\n(.*?)```", DOC, re.DOTALL)[1])
    rows = re.findall(r"^\| `(.*)` \| `(.*)` \|$", DOC, re.MULTILINE)
    assert len(rows) > 10
    assert [evaluate(text, **params) for text, _ in rows] == [json.loads(value) for _, value in rows]
    assert check_object(yaml.safe_load(re.search(r"```yaml\n(.*?)```", DOC, re.DOTALL)[1]), {}.get) == []


@pytest.mark.parametrize(
    ("text", "variables", "params", "nodes"),
    [
        ("'params.a' + \"nodes\" // item", "", "", ""),
        ("params.a + params['b'] + params.?c.orValue(index)", "params index", "a b c", ""),
        ("has(params.a) || 'b' in params", "params", "a b", ""),
        ("nodes.a.result.params + nodes['b-c'].phase", "nodes", "", "a b-c"),
        ("params[item] + nodes[params.a].result", "params item nodes", None, None),
        ("size(params) + nodes.map(name, 1)[0]", "params nodes", None, None),
        ("result.map(params, params.a).all(item, item)", "result", "", ""),
        ("params.a.map(params, params.b)", "params", "a", ""),
        ("cel.bind(nodes, nodes.a, nodes.b.c)", "nodes", "", "a"),
        ("[1].map(params, .params.a)", "params", "a", ""),
    ],
)
def test_an_expression_knows_what_it_reads(text, variables, params, nodes):
    expression = compile_expression(text)
    expected = [None if names is None else set(names.split()) for names in (variables, params, nodes)]
    assert [expression.variables, expression.params, expression.nodes] == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("type(params.n) == int && params.n / 2 == 3", True),
        ("params.missing || true", True),
        ("[0, 1].exists(x, 1 / x == 1)", True),
        ("[1, 2].exists_one(x, x == 2)", True),
        ("[1, 2].map(x, x > 1, x * 2)", [4]),
        ("[2, 1].sortBy(x, x)", [1, 2]),
        ("cel.bind(unused, params.missing, 1)", 1),
        ("cel.bind(t, timestamp(0), cel.bind(d, duration('90m'), [t + d, d]))", ["1970-01-01T01:30:00Z", "5400s"]),
        ("cel.bind(x, 1, cel.bind(o, optional.of(x), cel.bind(x, 2, o.value())))", 1),
        ("params.?n.optMap(n, n + 1).orValue(0)", 8),
        ("[?params.?missing, ?params.?n]", [7]),
        ("{?'a': params.?missing, 1: b'a'}", {"1": "YQ=="}),
        ("false && lists.range(999999).size() > 0", False),
        ("timestamp(0).getHours('+02:00')", 2),
    ],
)
def test_evaluation_follows_cel(text, value):
    assert evaluate(text, n=7) == value


@pytest.mark.parametrize("value", ['"; $(X) {{ }} $$\n', "a\0b", 2**70, {"a": [None, 1.5, True]}])
def test_a_value_that_is_only_looked_up_comes_back_unchanged(value):
    assert evaluate("params.x", x=value) == value


def test_a_macro_visits_a_map_in_sorted_order():
    assert evaluate("params.map(key, key)", **dict.fromkeys("hgfedcba")) == list("abcdefgh")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "it is empty"),
        ("1 +", r"syntax error: .* \(column 4\)"),
        ("prod", "unknown name 'prod'.* text needs quotes"),
        ("google.protobuf.FieldDescriptorProto.Type.TYPE_BOOL", "unknown name"),
        ("google.protobuf.Duration{seconds: 1}", "messages cannot be built"),
        ("params.n.round()", "unknown function 'round'"),
        ("nodes.a.results", 'outputs and artifacts, but no "results"'),
        ("params.missing", 'no such key: "missing"'),
        ("params.none.a", 'cannot read "a" of null'),
        ("params.list[1]", "a list of 1 has no index 1"),
        ("params.list[-1]", "a list of 1 has no index -1"),
        ("params.n * 1.5", r"no matching overload: \*\(int, double\)"),
        ("1 / (params.n - 7)", "divide by zero"),
        ("params.list.filter(x, x)", "gave an int, not a bool"),
        ("params.?missing", "an optional needs .orValue"),
        ("[params.?missing]", "an optional needs .orValue"),
        ("1.0 / 0.0", "holds inf, which JSON cannot"),
        ("params.nul + 'x'", "NUL"),
        ("params.huge + 1", "does not fit a 64-bit integer"),
        ("[0].map(x, timestamp(x)).sort()", "a timestamp cannot pass through a macro"),
        ("timestamp(0).getHours('../zoneinfo/UTC')", "unknown time zone"),
        ("1" + " + 1" * 40, "more than 32 levels"),
        ("'" + "a" * 20_000 + "'", "the most is 16,384"),
    ],
    ids=lambda value: value[:30],
)
def test_a_failure_names_its_cause(text, cause):
    with pytest.raises(ExpressionError, match=cause):
        evaluate(text, n=7, none=None, list=[1], nul="a\0b", huge=2**70)


@pytest.mark.parametrize(
    "text",
    [
        "params.ints.filter(x, x >= 0).map(x, x * 2 + 1)",
        "params.files.map(f, {'path': '/data/' + f.name, 'rows': f.rows})",
        "params.files.filter(f, f.name.matches('^file-[0-9]{1,5}.csv$'))",
        "lists.range(10000).filter(i, 'k' + string(i) in params.table).map(i, params.ints[i])",
    ],
)
def test_passes_over_10000_items_fit_the_budget(text):
    assert len(evaluate(text, **LARGE)) == 10_000


@pytest.mark.parametrize(
    "text",
    [
        "params.ints.map(a, params.ints.map(b, b))",
        "params.ints.all(a, params.ints.all(b, b.missing))",
        "params.ints.map(a, params.ints)",
        "params.ints.map(a, -1 in params.ints) == [] || true",
        "params.ints.distinct()",
        "lists.range(1000000)",
        "params.text.replace('', params.text)",
        "params.ints.map(a, '').join(params.text)",
        "params.text.indexOf(params.text.substring(250000) + 'b')",
        "params.text.matches('(a{30}){30}b')",
        r"'a'.matches('\\pL{400}')",
        "params.ints.map(a, 'a'.matches('[^[a]{1000}'))",
        nested("@.map(a, a + a)", "['ab']", 28),
        nested("@.map(a, [a, a])", "[1]", 28),
        nested("strings.quote(@)", "'\"'", 30),
        nested("'%x'.format([@])", "params.text", 14),
        nested("cel.bind(a, a + a, @)", "a", 28).join(["cel.bind(a, 'ab', ", ")"]),
    ],
    ids=lambda text: text[:50],
)
def test_an_expensive_expression_is_stopped(text):
    with pytest.raises(ExpressionError, match="too expensive"):
        evaluate(text, **LARGE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (nested("@.map(a, {a: a})", "[1]", 12), "nested too deeply"),
        (nested("@.optMap(a, [a, a])", "params.?p", 20), "reuses its own parts"),
        ("[" + "{}," * 500 + "]", "more than 100 empty"),
    ],
    ids=["doubling type", "doubling optional", "open types"],
)
def test_an_expression_that_is_expensive_to_compile_is_refused(text, cause):
    with pytest.raises(ExpressionError, match=cause):
        compile_expression(text)


ATOMS = [
    "0",
    "1",
    "2.5",
    "'a'",
    "''",
    "true",
    "false",
    "null",
    "item",
    "item",
    "params.list",
    "params.map",
    "params.no",
]
SHAPES = [
    *(f"dyn(@) {operator} dyn(@)" for operator in ("+", "/", "==", "<", "in", "&&", "||")),
    *(f"dyn(@).{macro}(item, dyn(@))" for macro in ("map", "filter", "all", "exists", "exists_one")),
    *("[@, @]", "{'a': @}", "dyn(@) ? dyn(@) : dyn(@)", "cel.bind(item, dyn(@), @)", "dyn(@).split(dyn(@))"),
    *("cel.bind(x, dyn(@), x[dyn(@)])", "cel.bind(x, dyn(@), dyn(@) in x)", "cel.bind(x, dyn(@), size(x))"),
    *("cel.bind(x, dyn(@), x.a)", "cel.bind(x, dyn(@), has(x.a))", "cel.bind(x, dyn(@), x.?a.orValue(dyn(@)))"),
]
texts = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(
        lambda shape, parts: reduce(lambda text, part: text.replace("@", part, 1), parts, shape),
        st.sampled_from(SHAPES),
        st.tuples(inner, inner, inner),
    ),
    max_leaves=12,
)


def outcome(text, bindings):
    try:
        return compile_expression(text).evaluate(bindings)
    except ExpressionError:
        return ExpressionError


@settings(deadline=None, max_examples=500)
@given(texts)
def test_evaluating_in_pieces_agrees_with_the_library_evaluating_the_whole(text):
    bindings = {"params": {"list": [0, 1], "map": {"a": [True]}}, "item": "a"}
    try:
        whole = library._environment().compile(text).eval(data=bindings)
        expected = ExpressionError if whole.type().name() == "ERROR" else whole.plain_value()
        json.dumps(expected, allow_nan=False, default=str)
    except (RuntimeError, ValueError):
        expected = ExpressionError
    assert outcome(text, bindings) == expected


@settings(deadline=None)
@given(st.text() | st.text("params.nodeitm[](){}'\"?:,+1 \\\n\ud800"))
def test_any_text_gives_json_or_an_expression_error(text):
    value = outcome(text, {})
    assert value is ExpressionError or json.loads(json.dumps(value)) == value


def test_reading_a_phase_is_not_reading_a_result():
    expression = compile_expression("nodes.a.phase == 'Failed' ? [nodes.b.?result.orValue(0)] : [dyn(nodes['c'])]")
    assert (expression.nodes, expression.named_results) == ({"a", "b", "c"}, {"b", "c"})


def test_a_tally_counts_what_evaluations_cost_also_when_they_fail():
    tally = Tally()
    compile_expression("1 + 1").evaluate({}, tally)
    assert 0 < tally.spent < 0.001
    with pytest.raises(OverBudgetError):
        compile_expression("lists.range(1000000).size()").evaluate({}, tally)
    assert 1 < tally.spent < 1.001


def test_threads_compile_and_evaluate_side_by_side():
    shared = compile_expression("params.list.map(x, x * params.n + size(params.list.filter(y, y + 1 < x)))")

    def work(n):
        own = [evaluate(f"params.n * 1000 + {n * 50 + each}", n=n) for each in range(50)]
        return own, shared.evaluate({"params": {"n": n, "list": list(range(30))}})

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(12))) == [
            ([n * 1050 + each for each in range(50)], [x * n + max(x - 1, 0) for x in range(30)]) for n in range(12)
        ]


def test_a_compiled_expression_keeps_few_objects_for_the_garbage_collector():
    def tracked():
        gc.collect()
        gc.collect()
        return len(gc.get_objects())

    evaluate("params.a + 1", a=1)
    before = tracked()
    kept = [compile_expression(f"params.a + {number}") for number in range(1000)]
    assert tracked() - before < 10 * len(kept)
