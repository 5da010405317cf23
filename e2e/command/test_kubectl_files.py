"""The command and the real kubectl agree on every file: both store the same object, or both refuse it."""

import json

import pytest

from e2e.cluster.tools import wanted_version
from e2e.harness import manifest, node, run

pytestmark = pytest.mark.any_kubelet

HEAD = "apiVersion: dagrun.dev/v1alpha1\nkind: DagTemplate\nmetadata:\n  name: NAME\n"
JSON = (
    '{"apiVersion": "dagrun.dev/v1alpha1", "kind": "DagTemplate", "metadata": {"name": "NAME"}, "spec": {"params": %s}}'
)


def value(text):
    return f"{HEAD}spec:\n  params:\n    v: {text}"


def spec(text):
    return f"{HEAD}spec: {text}\n"


def metadata(text):
    return f"{HEAD}  {text}\nspec: {{}}\n"


def second(text):
    return text.replace("NAME", "NAME.2")


def listing(kind, *items, version="v1"):
    return f'{{"apiVersion": "{version}", "kind": "{kind}", "items": [{", ".join(items)}]}}'


ONE = value("1\n")
SAME = {
    "booleans": value("[y, N, on, Off, yEs, ~, Null, '', =]"),
    "numbers": value("[1.10, 1.0, 010, 09, 0o17, 0x1F, -0b11, 0b+1, 1_000, 12345e6, 1e999, .5, .5_, 1:30, +1]"),
    "large-numbers": value("[9007199254740993, 9223372036854775808, 0xffffffffffffffff, -0x8000000000000001, 1e21]"),
    "dates": value("[2026-01-31, 2026-01-31T12:00:00Z]"),
    "keys": value("{n: a, 010: b, 1.10: c, 1e6: d, 3.14159265359: e, 2026-01-31: f}"),
    "tags": value("[!!str 1, !!int '12', !!float 1, !!binary aGk=, !other x, ! 1]"),
    "merges": value("[&x {a: 1, b: 2}, {a: 5, <<: *x, b: 7}, {<<: [{a: 0}, *x]}, {'<<': 1}, {!!str <<: 1}]"),
    "colon-before-comma": value("[echo, total:, http://x:80/a, end:]"),
    "question-marks": value("\n    - http://x?a=b\n    - ['a?b']\n"),
    "escapes": value('"it\\\'s \\\\/ \\e \\_ \\N \\x41 \\U0001F600"'),
    "block-at-the-end": value("|\n      no line break follows"),
    "folded-at-the-end": value(">+\n      a\n      b\n\n      c"),
    "nulls": spec("{timeout: null, params: {b: [null]}}"),
    "no-spec-fields": spec("{}"),
    "crlf": value("|\n      a\n      b\n").replace("\n", "\r\n"),
    "utf-8-mark": f"\ufeff{ONE}---\n\ufeff{second(ONE)}",
    "separators": f"---\n# nothing\n--- # first\n{ONE}...\n---# second\n{second(ONE)}---\n",
    "json": JSON % '{"v": [1.0, 1e3, 9007199254740993, 1e21, "\\/ \\ud83d\\ude00"]}',
    "json-stream": JSON % "{}" + second(JSON) % "{}",
    "list": listing("List", JSON % "{}", second(JSON) % "{}"),
    "typed-list": listing(
        "DagTemplateList", '{"metadata": {"name": "NAME"}, "spec": {}}', version="dagrun.dev/v1alpha1"
    ),
    "labels": metadata("labels: {example.com/a_b: '', c: D.e}\n  annotations: {Example.com/A: a b}"),
    "null-time": metadata("creationTimestamp: null"),
}
REFUSED = {
    "question-mark-in-list": value("[http://x?a=b]"),
    "question-mark-in-map": value("{C: a > 1 ? b : c}"),
    "escaped-slash": value('"a\\/b"'),
    "surrogates": value('"\\ud83d\\ude00"'),
    "infinity": value(".inf"),
    "wrong-tag": value("!!int 1.0"),
    "null-key": value("{~: 1}"),
    "large-key": value("{18446744073709551615: 1}"),
    "placeholder": value("{{ params.x }}"),
    "aliases": value(f"[&a [{'1,' * 500}], {'*a,' * 200}]"),
    "directive": f"%YAML 1.1\n---\n{ONE}",
    "text-after-separator": f"--- {JSON % '{}'}\n",
    "stray-mark": f"{ONE}\ufeff\n",
    "tab": value("\n\t- 1"),
    "bare-list": f"[{JSON % '{}'}]",
    "empty-list": listing("List"),
    "unknown-top-field": f"{ONE}specs: {{}}\n",
    "number-as-text": spec("{defaults: {env: [{name: A, value: 1}]}}"),
    "boolean-as-name": spec("{nodes: [{name: n}]}"),
    "null-in-list": spec("{defaults: {args: [a, null]}}"),
    "fraction-as-duration": spec("{timeout: 1.5}"),
    "duration-beyond-64-bits": spec("{timeout: 1e19}"),
    "label-value": metadata("labels: {a: two words}"),
    "label-key": metadata("labels: {a/b/c: x}"),
    "label-number": metadata("labels: {a: 1}"),
    "annotation-key": metadata("annotations: {a b: x}"),
    "annotation-size": metadata(f"annotations: {{a: {'x' * 300_000}}}"),
    "generate-name": metadata("generateName: Upper-"),
    "finalizer": metadata("finalizers: [a b]"),
    "owner": metadata("ownerReferences: [{name: a}]"),
    "time": metadata("creationTimestamp: yesterday"),
}
# kubectl stores these without a part of what was written, or with other text. The command names the cause instead.
LOSSY = {
    "repeated-key": (value("1\n    v: 2\n"), "is repeated"),
    "missing-separator": (f"{ONE}...\n{second(ONE)}", "expected <document start>"),
    "curly-quotes": (value("“a”"), "a curly quote"),
    "null-input": (spec("{defaults: {inputs: {A: null}}}"), "must be text, not null"),
}
AWKWARD_TEXT = [
    *("1.10", "010", "1e3", "n", "null", "", " ", "2026-01-31", "<<", "a?b", "a:", "- a", "---", "a\n---\nb\n", "\n a"),
    *("“so”", "\xa0a", "\ufeff", "a\n\ufeffb", "\u2028", "\x1b[0m", "\U0001f600", "\\/ \\'", "a\r\nb", "\ta "),
]


def write(folder, texts):
    for name, text in texts.items():
        (folder / f"{name}.yaml").write_bytes(text.replace("NAME", name).encode())
    return sorted(folder.glob("*.yaml"))


def stored(ns, resource="dagtemplates"):
    """Each object's spec and labels as JSON, in which 1 and true differ."""
    items = ns.get(resource)["items"]
    return {each["metadata"]["name"]: json.dumps([each.get("spec"), each["metadata"].get("labels")]) for each in items}


@pytest.mark.core
def test_the_same_files_store_the_same_spec(new_ns, tmp_path):
    files = write(tmp_path, SAME)
    files.append(tmp_path / "utf-16.yaml")
    files[-1].write_text(value("é").replace("NAME", "utf-16"), "utf-16")
    theirs, ours = new_ns(), new_ns()
    theirs.kubectl("apply", f"--filename={tmp_path}")
    ours.dagrun("submit", *files)
    assert stored(ours) == stored(theirs)
    assert stored(ours).keys() > SAME.keys()


def test_what_kubectl_refuses_the_command_refuses(bare_ns, tmp_path):
    files = write(tmp_path, REFUSED)
    write(tmp_path, {"valid": ONE})
    bare_ns.kubectl("apply", f"--filename={tmp_path}", check=False)
    ours = bare_ns.dagrun("validate", *files, check=False)
    # kubectl goes on after a file that it refuses, as the one valid file shows.
    assert list(stored(bare_ns)) == ["valid"]
    assert (ours.returncode, ours.stdout) == (2, "")
    assert [file.stem for file in files if f"{file}:" not in ours.stderr] == []


def test_where_kubectl_would_lose_what_was_written_the_command_names_the_cause(bare_ns, tmp_path):
    files = write(tmp_path, {name: text for name, (text, _) in LOSSY.items()})
    bare_ns.apply(*files)
    errors = bare_ns.dagrun("validate", *files, check=False).stderr.splitlines()
    for file in files:
        assert LOSSY[file.stem][1] in next(line for line in errors if line.startswith(f"{file}:"))


def test_a_null_param_is_stored_as_by_kubectl_create_and_validate_warns_that_apply_drops_it(bare_ns, tmp_path):
    applied, created, submitted = write(tmp_path, dict.fromkeys(("applied", "created", "submitted"), value("null")))
    bare_ns.apply(applied)
    bare_ns.kubectl("create", f"--filename={created}")
    assert bare_ns.dagrun("submit", submitted).stderr == ""
    specs = stored(bare_ns)
    assert specs["submitted"] == specs["created"]
    assert (specs["applied"] == specs["created"]) == (wanted_version() == "1.30")
    assert "kubectl apply drops a key whose value is null" in bare_ns.dagrun("validate", applied).stderr


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_what_is_piped_between_them_keeps_every_value(new_ns, output):
    params = {"text": AWKWARD_TEXT, "keys": dict.fromkeys(AWKWARD_TEXT[:8], 1), "other": [1e-7, 1e21, 2**63 - 1, None]}
    objects = [manifest("DagTemplate", name, params=params) for name in ("a", "b")]
    direct, piped = new_ns(), new_ns()
    direct.apply(*objects)
    before = stored(direct)

    source = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    piped.kubectl("apply", "--filename=-", input=piped.dagrun("compile", "-", "-o", output, input=source).stdout)
    assert stored(piped) == before

    exported = direct.kubectl("get", "dagtemplates", "-o", output, "--show-managed-fields").stdout
    assert direct.dagrun("submit", "-", input=exported).stdout.count("unchanged") == 2


def test_a_run_that_kubectl_exports_is_valid_and_unchanged(ns):
    ns.apply(run("r", node("a")))
    ns.succeeded("r")
    assert (
        "dagrun/r unchanged" in ns.dagrun("submit", "-", input=ns.kubectl("get", "dagruns", "-o", "yaml").stdout).stdout
    )


def test_submit_prints_warnings_and_under_strict_applies_nothing(ns, tmp_path):
    ns.apply(manifest("DagTemplate", "base", defaults={"image": "a", "env": [{"name": "TOKEN", "value": "t"}]}))
    objects = [manifest("DagTemplate", "other"), run("r", node("a"), params={"v": 1}, **{"from": "base"})]
    file = tmp_path / "run.json"
    file.write_text("\n".join(map(json.dumps, objects)))

    strict = ns.dagrun("submit", file, "--strict", check=False)
    assert (strict.returncode, list(stored(ns)), stored(ns, "dagruns")) == (2, ["base"], {})
    done = ns.dagrun("submit", file, "--param=v=1.10", "--wait")
    for each in (strict, done):
        assert f"{file}:2:" in each.stderr
        assert 'warning: spec.defaults: replaces that of DagTemplate "base" whole, which drops env.TOKEN' in each.stderr
    assert "warning: --param v: 1.10 is read as 1.1" in done.stderr
