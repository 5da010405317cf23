import io
import json

import pytest

from dagrun.definition.problems import Problem
from dagrun.flow.files import InputError, load, read

RUN = {
    "apiVersion": "dagrun.dev/v1alpha1",
    "kind": "DagRun",
    "metadata": {"name": "report"},
    "spec": {"nodes": [{"name": "收集 😀", "script": "one\n  two\n", "dependsOn": ["gone"]}]},
}
SAMPLES = {
    "f.yaml": """\
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata: {name: report}
spec:
  nodes:
  - name: 收集 😀
    script: |
      one
        two
    dependsOn: ["gone"]
""",
    "f.json": json.dumps(RUN, indent="\t", ensure_ascii=False) + "\n",
    "f.flow": '''\
# The report.
workflow "report" {
\ttask "收集 😀" {
\t\tscript = """
\t\t\tone
\t\t\t  two
\t\t"""
\t\tdepends_on = ["gone"]
\t}
}
''',
}
SAVED = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no-last-newline": lambda text: text.rstrip().encode(),
}
HEAD = "apiVersion: v1\nkind: Thing\n"


def bodies(text, name="f.yaml"):
    return [document.body for document in read(text.encode(), name)]


def refusal(text, name="f.yaml"):
    with pytest.raises(InputError) as caught:
        read(text if isinstance(text, bytes) else text.encode(), name)
    return str(caught.value)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("saved", SAVED)
def test_a_file_gives_the_same_object_and_places_however_it_was_saved(name, saved):
    [document] = read(SAVED[saved](SAMPLES[name]), name)
    place = document.locate(Problem(("spec", "nodes", 0, "dependsOn", 0), "unknown"))
    assert document.body == RUN
    assert SAMPLES[name].split("\n")[place.line - 1][place.column - 1 :].startswith('"gone"')


@pytest.mark.parametrize("name", SAMPLES)
def test_standard_input_is_known_by_its_content(name, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAMPLES[name].encode())))
    assert [document.body for document in load("-")] == [RUN]


def test_a_missing_field_is_shown_at_the_object_that_lacks_it():
    [document] = read(SAMPLES["f.yaml"].encode(), "f.yaml")
    error = document.error([Problem(("spec", "nodes", 0, "image"), "no image")])
    assert str(error).startswith("f.yaml:6:5: spec.nodes[0].image: no image\n")


def test_documents_and_lists_are_unpacked_in_order_with_other_kinds_among_them():
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": [RUN, {"apiVersion": "v1", "kind": "Pod"}]})
    text = f"---\n# nothing\n---\n\ufeff{HEAD}---\n{listed.replace(json.dumps('😀')[1:-1], '')}\n---\n"
    documents = read(text.encode(), "f.yaml")
    assert [(each.kind, each.is_ours) for each in documents] == [("Thing", False), ("DagRun", True), ("Pod", False)]


def test_json_values_may_follow_each_other():
    assert bodies(json.dumps(RUN) + "\n" + json.dumps(RUN), "f.json") == [RUN, RUN]


def test_yaml_may_start_with_a_brace():
    assert bodies("{apiVersion: v1, kind: Thing}", "<stdin>") == bodies(HEAD)


def test_a_template_becomes_the_from_of_runs_alone(tmp_path):
    path = tmp_path / "f.yaml"
    path.write_text(f"{HEAD}---\n{SAMPLES['f.yaml']}")
    other, run = load(path, template="base")
    assert "spec" not in other.body
    assert run.body["spec"]["from"] == "base"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("[y, N, on, Off, yEs, ~, '', =]", [True, False, True, False, "yEs", None, "", "="]),
        ("[1:30, 2024-01-02, 2024-01-02T03:04:05Z, 1e999]", ["1:30", "2024-01-02", "2024-01-02T03:04:05Z", "1e999"]),
        ("[010, 0o10, 0x1F, -0b11, 1_000, 09, 1e3, 1.0, 1.10, .5]", [8, 8, 31, -3, 1000, 9, 1000, 1, 1.1, 0.5]),
        ("{1: a, yes: b, 0x10: c}", {"1": "a", "true": "b", "16": "c"}),
        ("[!!str 1, !!int '12', !!binary aGk=, !other x]", ["1", 12, "hi", "x"]),
        ("[&x {a: 1, b: 2}, {a: 5, <<: *x, b: 7}]", [{"a": 1, "b": 2}, {"a": 1, "b": 7}]),
        ("[it’s, '“so”']", ["it’s", "“so”"]),  # noqa: RUF001
    ],
)
def test_yaml_means_what_it_means_to_kubectl(written, value):
    assert json.dumps(bodies(f"{HEAD}value: {written}")[0]["value"]) == json.dumps(value)


def test_an_alias_is_a_copy():
    [body] = bodies(f"{HEAD}a: &x [1]\nb: *x")
    body["a"].append(2)
    assert body["b"] == [1]


@pytest.mark.parametrize(
    ("name", "text", "start", "cause"),
    [
        ("f.yaml", "a: 1\nb: 2\na: 3", "f.yaml:3:1:", 'the key "a" is repeated; it is first on line 1'),
        ("f.json", '{"a": 1,\n"\\u0061": 2}', "f.json:2:1:", 'the key "a" is repeated'),
        ("f.yaml", "image: “busybox”", "f.yaml:1:8:", "a curly quote"),
        ("f.yaml", 'a: ["x”, "y"]', "f.yaml:1:", "a curly quote"),
        ("f.json", '{"a": “b”}', "f.json:1:7:", "a curly quote"),
        ("f.yaml", "a:\n\tb: 1", "f.yaml:2:1:", "indented with a tab"),
        ("f.yaml", "a:\n\xa0\xa0b: 1", "f.yaml:2:1:", "no-break space"),
        ("f.yaml", "a:\xa01\nb: 2", "f.yaml:", "no-break space"),
        ("f.yaml", "a:\n  b:\xa01", "f.yaml:2:3:", "no-break space"),
        ("f.yaml", "a: `date`", "f.yaml:1:4:", "starts with '`' needs quotes"),
        ("f.yaml", "```yaml\na: 1\n```", "f.yaml:1:1:", "a Markdown code fence"),
        ("f.yaml", "a: \x00", "f.yaml:1:4:", "U+0000"),
        ("f.yaml", "a: .inf", "f.yaml:1:4:", "no JSON number"),
        ("f.yaml", "a: &a [*a]", "f.yaml:1:8:", "the alias *a"),
        ("f.yaml", "a: {{ name }}", "f.yaml:1:5:", "a key that is text"),
        ("f.json", '{"a": 1,}', "f.json:1:", "no comma"),
        ("f.json", '// why\n{"a": 1}', "f.json:1:1:", "no comments"),
        ("f.json", '{"a": NaN}', "f.json:1:7:", "NaN"),
        ("f.json", '{"a": "\\ud800"}', "f.json:1:7:", "surrogate"),
        ("f.json", '{"a": 1} trailing', "f.json:1:10:", "not valid JSON"),
        ("f.yaml", "a: 1\nb: café".encode("latin-1"), "f.yaml:2:7:", "save the file as UTF-8"),
        ("f.yaml", "apiVersion: v1\nname: x", "f.yaml:1:1:", "kind"),
        ("f.yaml", "- a", "f.yaml:1:1:", "found a list"),
        ("f.yaml", "apiVersion: v1\nkind: List\nitems: 3", "f.yaml:3:8:", "list of objects"),
        ("f.yaml", "# nothing", "f.yaml:", "holds no objects"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_cause(name, text, start, cause):
    heading = refusal(text, name).split("\n")[0]
    assert heading.startswith(start)
    assert cause in heading


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.yaml: cannot be read: no such file"):
        load(tmp_path / "gone.yaml")


def test_closed_standard_input_holds_nothing(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="<stdin>: holds no objects"):
        load("-")


def test_input_over_8_mb_is_refused_without_being_read_to_its_end():
    with pytest.raises(InputError, match="larger than 8 MB"):
        load("/dev/zero")


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("f.yaml", HEAD + "a: %s"),
        ("f.json", '{"apiVersion": "v1", "kind": "Thing", "a": %s}'),
        ("f.flow", 'workflow "w" { param "a" = %s }'),
    ],
)
def test_nesting_ends_at_64_levels(name, frame):
    assert bodies(frame % ("[" * 63 + "]" * 63), name)
    for depth in (64, 500_000):
        assert "nested more than 64 levels" in refusal(frame % ("[" * depth + "]" * depth), name)


def test_aliases_cannot_nest_past_the_limit():
    chain = "".join(f"a{level + 1}: &a{level + 1} [*a{level}]\n" for level in range(70))
    assert "nested more than 64 levels" in refusal(f"{HEAD}a0: &a0 x\n{chain}")


@pytest.mark.parametrize("seed", ["[]", "x" * 100_000])
def test_aliases_cannot_blow_input_up(seed):
    levels = "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level},' * 10}]\n" for level in range(20))
    assert "aliases expand" in refusal(f"{HEAD}a0: &a0 {seed}\n{levels}")


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        (HEAD + "a: [http://x?a=b]", "3:5", 'write "http://x?a=b"'),
        (HEAD + 'a: "\\\\/ \\/"', "3:9", "the escape \\/"),
        ("%YAML 1.1\n---\n" + HEAD, "1:1", "no %YAML"),
        ("--- {apiVersion: v1, kind: Thing}", "1:5", "only a comment after ---"),
        (HEAD + "\ufeff---\n" + HEAD, "3:1", "byte order mark"),
        (HEAD + "a: !!int 1.0", "3:4", "no !!int"),
        (f"{HEAD}a: &a [{'1,' * 500}]\nb: [{'*a,' * 200}]", "4:", "further than kubectl allows"),
    ],
)
def test_what_kubectl_cannot_parse_is_refused(text, place, cause):
    heading = refusal(text).split("\n")[0]
    assert heading.startswith(f"f.yaml:{place}")
    assert cause in heading


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("|\n  the last line", "the last line\n"),
        ("[echo, total:, 'a:,', {\"b\":[1]}]", ["echo", "total:", "a:,", {"b": [1]}]),
        ("""["it\\'s", 'C:\\', "\\\\'"]""", ["it's", "C:\\", "\\'"]),
        ("{1e6: a, 3.14159265359: b, 100.0: c}", {"1e+06": "a", "3.1415927": "b", "100": "c"}),
        ("1\n---# the end", 1),
    ],
)
def test_what_libyaml_alone_would_read_otherwise_means_what_it_means_to_kubectl(written, value):
    assert bodies(f"{HEAD}value: {written}")[0]["value"] == value


def test_curly_quotes_are_text_in_what_kubectl_exported():
    exported = f"{HEAD}metadata:\n  uid: 0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f\nvalue: “so”\n"
    assert bodies(exported)[0]["value"] == "“so”"


@pytest.mark.parametrize(
    ("name", "frame", "entry"),
    [
        ("f.yaml", "apiVersion: dagrun.dev/v1alpha1\nspec: {params: {items: [%s", "1,"),
        ("f.yaml", "apiVersion: dagrun.dev/v1alpha1\nspec:\n  nodes:\n%s]", "      - a\n"),
        ("f.yaml", "apiVersion: v1\nkind: List\nitems:\n%s]", "- 1\n"),
        ("f.json", '{"apiVersion": "dagrun.dev/v1alpha1", "spec": [%s', "1,"),
        ("f.flow", 'workflow "w" { param "a" = [%s', "1,"),
    ],
)
def test_an_object_that_no_cluster_stores_is_refused_before_it_is_parsed(name, frame, entry):
    """Each text ends in a syntax error, which a parser would report."""
    assert "too large to store" in refusal(frame % (entry * (3_800_000 // len(entry))), name)


def test_a_bare_list_is_refused_before_it_is_parsed():
    assert "found a list" in refusal("- 1\n" * 950_000 + "]")


def test_comments_and_other_objects_do_not_count_towards_the_size_of_an_object():
    run = json.dumps(RUN | {"spec": {"params": {"a": "x" * 1_000_000}}}, ensure_ascii=False)
    assert len(bodies(f"# {'x' * 2_000_000}\n{run}\n---\n{run}")) == 2
    assert len(bodies(f'{{"apiVersion": "v1", "kind": "List", "items": [{run}, {run}]}}')) == 2
