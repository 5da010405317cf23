import pytest
from typer.testing import CliRunner

from dagrun.cli.main import build_app

RUN = """\
apiVersion: dagrun.dev/v1alpha1
kind: DagRun
metadata: {name: r}
spec:
  nodes: [{name: a, image: busybox}]
  params: %s
"""


def dagrun(*arguments, input):
    return CliRunner().invoke(build_app(), list(arguments), input=input, catch_exceptions=False)


def headings(text):
    return [line for line in dagrun("validate", "-", input=text).stderr.splitlines() if line.startswith("<stdin>")]


def test_a_warning_goes_to_standard_error_with_its_place_and_only_strict_exits_with_2():
    done = dagrun("validate", "-", input=RUN % "{n: 1}")
    assert (done.exit_code, done.stdout) == (0, "<stdin>: DagRun r is valid\n")
    assert done.stderr.splitlines() == [
        '<stdin>:6:12: warning: spec.params.false: this key is "false", which is what YAML makes of an unquoted '
        "n, no or off; put the key in quotes",
        "   6 |   params: {n: 1}",
        "     |            ^",
    ]
    strict = dagrun("validate", "--strict", "-", input=RUN % "{n: 1}")
    assert (strict.exit_code, strict.stdout) == (2, "<stdin>: DagRun r has 1 warning\n")
    assert strict.stderr == done.stderr + "error: refused, since --strict allows no warning\n"
    assert dagrun("validate", "--strict", "-", input=RUN % "{'n': 1}").exit_code == 0


def test_compile_warns_too_and_prints_nothing_under_strict():
    done, strict = (dagrun("compile", "-", *flags, input=RUN % "{n: 1}") for flags in ([], ["--strict"]))
    assert (done.exit_code, strict.exit_code, strict.stdout) == (0, 2, "")
    assert "kind: DagRun" in done.stdout
    assert "warning: spec.params.false" in done.stderr
    assert strict.stderr.endswith("--strict allows no warning\n")


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ("{v: 1.10}", "1.10 is read as 1.1;"),
        ("{version: 2.0}", "2.0 is read as 2;"),
        ("{v: 12345e6}", "12345e6 is read as 12345000000;"),
        ("{v: [010]}", "010 is read as 8;"),
        ("{v: 2026_01}", "2026_01 is read as 202601;"),
        ("{v: 123456789012345678901}", "is read as 1.2345678901234568e+20;"),
        ("{v: [SE, NO]}", "NO is read as false;"),
        ("{v: {3.10: a}}", "this key is 3.1, which is what YAML makes of 3.10;"),
        ("{v: {y: a, n: b}}", "this key is true, which is what YAML makes of y;"),
    ],
)
def test_a_value_that_loses_its_spelling_gets_a_warning(params, words):
    (warning,) = headings(RUN % params)
    assert words in warning


def test_numbers_that_are_meant_as_numbers_get_no_warning():
    assert headings(RUN % "{a: [0, -1, 1.0, 0.5, 1e-3, 1e6, 10_000, True, '1.10', !!float 1.10, 100]}") == []


@pytest.mark.parametrize(
    ("saved", "words"),
    [(lambda text: text.encode("utf-32"), "UTF-32"), (lambda text: text.replace("\n", "\r"), "CR alone")],
)
def test_a_file_that_is_saved_in_a_way_that_kubectl_misreads_stays_valid_with_one_warning(saved, words):
    done = dagrun("validate", "-", input=saved(f"{RUN}---\n{RUN}" % ("{}", "{}")))
    assert (done.exit_code, done.stdout.count("is valid"), done.stderr.count(words)) == (0, 2, 1)


def test_a_flow_gets_warnings_and_equivalents_in_its_own_spelling():
    flow = 'param "v" = 1.10\nworkflow "w" { task "a" { image = "i" %s } }'
    assert headings(flow % "")[0].startswith("<stdin>:1:13: warning: spec.params.v: 1.10 is read as 1.1")
    assert "use for_each" in headings(flow % "with_items = []")[0]


def test_checking_stops_after_a_hundred_invalid_objects():
    done = dagrun("validate", "-", input="---\n".join([RUN % "[]"] * 150))
    assert done.stderr.count("spec.params: must be a map") == 100
    assert done.stderr.endswith("so the rest were not checked.\n")
