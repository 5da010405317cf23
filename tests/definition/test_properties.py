import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from dagrun.definition.calls import find_calls
from dagrun.definition.changes import conflict_message
from dagrun.definition.check import check_object
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.resolve import resolve
from dagrun.definition.rules.structure import edges_of
from tests.definition.builders import full_spec, json_values

PLAUSIBLE = ["a", "b", "py", "main", "item", "result", "1s", "", 0, 10**400, [], {}, [{}], [None], {"$patch": "delete"}]
FIELDS = [
    "name",
    "template",
    "from",
    "script",
    "command",
    "forEach",
    "podTemplate",
    "spec",
    "env",
    "$patch",
    "containers",
]
values = st.sampled_from(PLAUSIBLE).map(copy.deepcopy) | json_values


def slots(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@st.composite
def damaged(draw, build=full_spec):
    whole = build()
    for _ in range(draw(st.integers(0, 3))):
        places = list(slots(whole))
        container, key = places[draw(st.integers(0, len(places) - 1))]
        if isinstance(container, dict):
            key = draw(st.just(key) | st.sampled_from(FIELDS))
        container[key] = draw(values)
    return whole


def full_template():
    return {name: value for name, value in full_spec().items() if name not in ("key", "requests")}


def full_cron():
    return {"schedule": "0 * * * *", "timeZone": "UTC", "runTemplate": {"spec": full_template()}}


def report_of(function, *arguments):
    try:
        function(*arguments)
    except InvalidDefinitionError as error:
        assert 0 < len(str(error).encode()) < 8192
        return error.problems
    return []


@settings(deadline=None, max_examples=300)
@given(damaged() | json_values, st.none() | damaged(full_template) | json_values)
def test_any_input_resolves_or_is_refused_and_stays_as_it_was(run, template):
    before = repr((run, template))
    found = report_of(resolve, run, template)
    assert found or not report_of(edges_of, run, template)
    assert all(problem.path[0] == "spec" for problem in found)
    assert repr((run, template)) == before


@settings(deadline=None, max_examples=200)
@given(damaged().filter(lambda run: "from" not in run and not find_calls(run, None, {}.get).missing))
def test_checking_a_run_gives_the_same_problems_as_resolving_it(run):
    assert check_object({"kind": "DagRun", "spec": run}, {}.get) == report_of(resolve, run)


@settings(deadline=None, max_examples=200)
@given(st.sampled_from(["DagQuota", "DagTemplate", "CronDagRun"]) | json_values, damaged(full_cron) | json_values)
def test_any_object_can_be_checked_and_stays_as_it_was(kind, body):
    before = repr(body)
    assert all(str(problem).isprintable() for problem in check_object({"kind": kind, "spec": body}, {}.get))
    assert repr(body) == before


@settings(deadline=None, max_examples=100)
@given(damaged(full_template), st.none() | damaged(full_template))
def test_any_valid_run_has_printable_warnings_and_any_edit_of_it_is_named(run, template):
    run = run | {"from": "t"} if template else run
    if not report_of(resolve, run, template):
        definition, other = resolve(run, template), resolve(full_template())
        assert all(str(warning).isprintable() for warning in definition.warnings)
        assert ("(" in conflict_message(other, definition)) == (other.fingerprint != definition.fingerprint)
