"""Valid text gives back the values that were written; damaged text gives objects or an InputError, and nothing else."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dagrun.flow.files import InputError, read
from dagrun.flow.yaml.writer import write_yaml

unhurried = settings(deadline=None, max_examples=150)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e9, 1e9) | st.text(max_size=12)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=6), inner, max_size=3),
    max_leaves=8,
)
names = st.lists(st.text(min_size=1, max_size=8), min_size=1, max_size=4, unique=True)
FRAGMENTS = [
    *"{}[]\"'\\=:,#&*!|>%-?\n\t\r \x00\x85\u2028\ufeff“",
    '"""',
    "---\n",
    "<<: ",
    "*a",
    "&a ",
    "!!int ",
    "task ",
    "\\u",
]
damages = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(FRAGMENTS).map(str.encode) | st.binary(max_size=3)),
    min_size=1,
    max_size=4,
)


def run_of(tasks, value):
    nodes = [{"name": name, "dependsOn": tasks[:index]} for index, name in enumerate(tasks)]
    spec = {"params": {"p": value}, "nodes": nodes}
    return {"apiVersion": "dagrun.dev/v1alpha1", "kind": "DagRun", "metadata": {"name": "w"}, "spec": spec}


def as_flow(run):
    tasks = [
        f"task {json.dumps(n['name'])} {{ depends_on = {json.dumps(n['dependsOn'])} }}" for n in run["spec"]["nodes"]
    ]
    return "\n".join([f'param "p" = {json.dumps(run["spec"]["params"]["p"])}', 'workflow "w" {', *tasks, "}"])


WRITERS = {
    "f.flow": as_flow,
    "f.json": lambda run: json.dumps(run, indent=1),
    "f.yaml": lambda run: write_yaml([run]),
}


def read_or_refuse(data, name):
    try:
        for document in read(data, name):
            json.dumps(document.body, allow_nan=False, ensure_ascii=False).encode()
    except InputError as error:
        assert str(error).startswith(name)
        assert all(line.isprintable() for line in str(error).split("\n"))
        assert all(0 <= each.offset <= len(each.source.text) for each in error.diagnostics)


@pytest.mark.parametrize("name", WRITERS)
@unhurried
@given(tasks=names, value=values)
def test_what_is_written_is_read_back(name, tasks, value):
    run = run_of(tasks, value)
    assert [document.body for document in read(WRITERS[name](run).encode(), name)] == [run]


@unhurried
@given(st.lists(st.sampled_from([*"yn~01_.:-+ex# \n\t“”\xa0\x85=<", "on", "0o", "inf"]), max_size=5).map("".join))
def test_text_that_looks_like_another_value_is_written_as_text(text):
    run = run_of(["a"], {text: text})
    written = write_yaml([run])
    assert read(written.encode(), "f.yaml")[0].body == yaml.safe_load(written) == run


@pytest.mark.parametrize("name", WRITERS)
@unhurried
@given(tasks=names, value=values, damage=damages)
def test_damaged_text_never_ends_in_a_traceback(name, tasks, value, damage):
    data = WRITERS[name](run_of(tasks, value)).encode()
    for share, removed, inserted in damage:
        at = int(share * len(data))
        data = data[:at] + inserted + data[at + removed :]
    read_or_refuse(data, name)
    read_or_refuse(data, "<stdin>")


@unhurried
@given(st.binary(max_size=40) | st.lists(st.sampled_from([*FRAGMENTS, "a", "1", "a: "])).map("".join).map(str.encode))
def test_noise_never_ends_in_a_traceback(data):
    for name in WRITERS:
        read_or_refuse(data, name)
