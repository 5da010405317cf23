import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagrun.api.phases import NodePhase
from dagrun.cli.output.node_table import node_table
from dagrun.cli.output.progress import Display, LineDisplay
from dagrun.cli.output.queue_tables import as_data, as_lines
from dagrun.cli.output.report import frame, node_report, report
from dagrun.cli.target import Target
from dagrun.client.liveness import UNANSWERED_EDIT, Liveness, OperatorState
from dagrun.client.queue import build_queue
from tests.client.builders import graph, row, view
from tests.client.test_logs import ENDED, attempt

TARGET = Target("team")


def plain(lines):
    return [line.plain.rstrip() for line in lines]


def test_a_report_leads_with_the_primary_failure_and_its_log():
    failure = {"node": "it's", "reason": "Error", "message": "exit code 2\nno [red]table[/red]\x1b[2J"}
    shown = view(row("it's", "Failed", started_at=1), phase="Failed", reason="NodeFailed", primaryFailure=failure)
    assert plain(report(shown, TARGET, 0, None))[1:4] == [
        "✘ it's failed (Error): exit code 2",
        r"  │ no [red]table[/red]\x1b[2J",
        """  whole log:  dagrun logs r 'it'"'"'s' -n team""",
    ]


def test_a_refused_edit_is_told_beside_the_accepted_run():
    condition = {"type": "Accepted", "status": "False", "reason": "DefinitionConflict", "message": "it changed"}
    shown = view(row("a"), conditions=[condition | {"observedGeneration": 1, "lastTransitionTime": 0}])
    assert "the latest edit is not accepted: it changed" in plain(report(shown, TARGET, 0, None))


def test_a_thousand_running_nodes_hide_no_other_kind_of_wait():
    rows = [row(f"n{number}", "Running") for number in range(1000)]
    rows += [row("stuck", "Starting", message="no such image"), row("next", "Queued"), row("last", wave=1)]
    screen = "\n".join(plain(frame(view(*rows, shape=graph(last="stuck")), 0, 80, 24)))
    assert all(text in screen for text in ("no such image", "next", "waits for stuck"))


@given(
    st.lists(
        st.tuples(st.sampled_from(NodePhase), st.integers(0, 40), st.text("x 語", max_size=90)), min_size=1, max_size=80
    ),
    st.sampled_from([80, 140]),
    st.integers(4, 50),
)
def test_a_table_fits_the_screen_and_accounts_for_every_node(nodes, width, height):
    rows = [row(f"{number}{text}", phase, wave=wave, message=text) for number, (phase, wave, text) in enumerate(nodes)]
    lines = node_table(rows, view(*rows).why(0), 0, width, height)
    assert len(lines) <= height
    assert max(line.cell_len for line in lines) <= width
    text = "\n".join(plain(lines))
    counted = sum(map(int, re.findall(rf"(\d+)\s+(?:{'|'.join(NodePhase).lower()})", text)))
    assert counted + len(re.findall("|".join(NodePhase), text)) == len(rows)


@pytest.mark.parametrize(
    ("before", "after", "is_told"),
    [
        (row("a", "Queued", ticket=1), row("a", "Queued", ticket=1), False),
        (row("a", "Queued", ticket=1), row("a", "Running"), True),
        (row("a", "Running", attempt=1), row("a", "Running", attempt=2), True),
        (row("a", "Starting"), row("a", "Starting", message="no such image"), True),
        (row("a", "Running"), row("a", "Running", message="its Job is suspended"), True),
    ],
)
def test_plain_lines_tell_each_change_once(before, after, is_told, capsys):
    display = LineDisplay()
    display.changed(view(before))
    capsys.readouterr()
    display.changed(view(after))
    assert len(capsys.readouterr().out.splitlines()) == is_told


def test_neighbouring_items_that_read_the_same_share_a_line_unless_all_are_asked_for():
    items = [row(f"f[{index}]", "Failed" if index == 100 else "Skipped") for index in range(250)]
    shown = view(row("f", "Failed", items=250), *items)
    names = re.findall(r"f\[.*?]", "\n".join(plain(report(shown, TARGET, 0, None))))
    assert names == ["f[0..99]", "f[100]", "f[101..249]"]
    assert sum("f[" in line for line in plain(report(shown, TARGET, 0, None, fold=False))) == 250


AMEND = "and apply the run with onChange: Amend or under a new name"
INVALID = 'Job.batch "r-a-1" is invalid: '
RESOURCES = 'spec.template.spec.containers[0].resources.requests: Invalid value: "2": must be less than its limit'
MOUNT = 'spec.template.spec.containers[0].volumeMounts[0].name: Not found: "data"'


def failed_run(reason, message="it failed", **fields):
    failure = {"node": "a", "reason": reason, "message": message}
    return view(row("a", "Failed"), **{"phase": "Failed", "primaryFailure": failure} | fields)


@pytest.mark.parametrize(
    ("shown", "advice"),
    [
        (failed_run("Error"), ["try again:  dagrun retry r -n team"]),
        (failed_run("Error", spec={"cancel": True}), ["try again:  dagrun retry r --uncancel -n team"]),
        (
            failed_run("OOMKilled"),
            ["to fix it:  give the container more memory", "and then:   dagrun retry r -n team"],
        ),
        (failed_run("ExpressionError"), [f"to fix it:  correct the expression, {AMEND}"]),
        *(
            (failed_run("StartFailed", message), [f"to fix it:  correct {part}, {AMEND}"])
            for message, part in [
                ("InvalidImageName: Failed to apply default image tag", "the image's name"),
                ("sidecar proxy: InvalidImageName: Failed to apply default image tag", "the image's name"),
                (INVALID + MOUNT, "the node's definition"),
                (f"{INVALID}[{RESOURCES}, {MOUNT}]", "the node's definition"),
                ('Job in version "v1" cannot be handled as a Job: strict decoding error', "the node's definition"),
            ]
        ),
        (
            failed_run("StartFailed", INVALID + RESOURCES),
            ["to fix it:  correct the node's resources", "and then:   dagrun retry r -n team"],
        ),
        (
            failed_run("StartFailed", 'admission webhook "policy" denied the request: the image is invalid: no'),
            ["to fix it:  remove what kept its Job from starting", "and then:   dagrun retry r -n team"],
        ),
        (failed_run("Error", state={"expired": True}), []),
        (replace(failed_run("Error"), deleted=True), []),
    ],
)
def test_a_retry_is_advised_only_where_it_can_help(shown, advice):
    lines = plain(report(shown, TARGET, 0, None))
    assert [line.strip() for line in lines if line.startswith("  ")] == advice


def test_without_an_operator_a_report_says_since_when_and_its_clocks_stop_there():
    absent = Liveness(OperatorState.ABSENT, "its Lease was released", since=100, exits={"a": 0})
    shown = replace(view(row("a", "Running", started_at=90), startedAt=80), liveness=absent)
    headline, warning, *_, node = plain(report(shown, TARGET, 400, None))
    assert headline == "r  Running  20s"
    assert warning == "no operator is at work, since 1970-01-01T00:01:40Z (5m ago): its Lease was released"
    assert re.search("10s +its pod has ended with exit code 0", node)


def test_a_silent_wait_says_once_what_keeps_the_run_from_ending(capsys):
    display, absent = Display(), replace(view(), liveness=Liveness(OperatorState.ABSENT, "why", since=1))
    for each in (view(), absent, absent, view(phase="Suspended")):
        display.tick([each])
    assert capsys.readouterr().err.splitlines() == [
        "still waiting: no operator is at work, since 1970-01-01T00:00:01Z: why",
        "still waiting: DagRun r is suspended",
    ]


def test_what_keeps_a_node_from_starting_is_in_the_queue_and_whole_in_the_node_s_report():
    node = row("a", "Starting", message="container proxy keeps failing\nno route")
    assert (
        "container proxy keeps failing" in plain(as_lines(build_queue({"r": [node]}, []), "team", 0, None, None, {}))[4]
    )
    assert any("no route" in line for line in plain(node_report(view(node), node, [], 0, None)))


def test_the_queue_counts_every_item_for_which_a_row_of_a_large_run_stands():
    rows = [row("a", "Queued", ticket=1), row("f[5]", "Queued", ticket=2)]
    queue = build_queue({"r": rows}, [], lengths={("r", "f[5]"): 20_000})
    lines = plain(as_lines(queue, "team", 0, None, 1, {}))
    assert "Waiting: 20001" in lines
    assert lines[-1] == "and 20000 more; see --all"
    assert [each.get("length") for each in as_data(queue)["queue"]] == [None, 20_000]


def test_the_live_view_counts_a_fan_out_as_its_items():
    items = [row(f"f[{index}]", "Failed" if index < 2 else "Succeeded") for index in range(8)]
    assert plain(frame(view(row("f", "Failed", items=8), *items), 0, 80, 24))[1].endswith("2 failed, 6 succeeded")


def test_the_queue_stops_the_clocks_of_only_those_runs_that_have_no_operator():
    rows = [row("a", "Running", admitted_at=90), row("b", "Queued", queued_at=80, ticket=1)]
    verdicts = {"left": Liveness(OperatorState.ABSENT, "why", since=100), "served": Liveness(OperatorState.WORKING)}
    text = "\n".join(plain(as_lines(build_queue(dict.fromkeys(verdicts, rows), []), "t", 130, None, None, verdicts)))
    assert re.findall(r"(left|served) +[ab] +(\w+)", text) == [
        ("left", "10s"),
        ("served", "40s"),
        ("left", "20s"),
        ("served", "50s"),
    ]


def test_a_report_says_once_that_no_operator_has_seen_the_run_and_calls_its_creation_that():
    absent = Liveness(OperatorState.ABSENT, "none has seen DagRun r", since=100, unseen=True)
    shown = replace(view(observedGeneration=-1, phase=None), liveness=absent)
    assert plain(report(shown, TARGET, 400, None))[1:] == [
        "no operator is at work: none has seen DagRun r, created at 1970-01-01T00:01:40Z (5m ago)"
    ]


def test_a_report_says_once_that_no_operator_has_answered_an_edit():
    absent = Liveness(OperatorState.ABSENT, UNANSWERED_EDIT, since=100)
    shown = replace(view(row("a"), generation=2, observedGeneration=1), liveness=absent)
    assert sum("latest edit" in line for line in plain(report(shown, TARGET, 400, None))) == 1


def test_a_fan_out_shows_neither_the_attempts_from_before_it_was_one_nor_a_result_of_nulls():
    fan_out = row("a", "Failed", items=1, attempt=2, result=[None])
    shown = view(fan_out, row("a[0]", "Failed"))
    lines = [*node_report(shown, fan_out, [attempt(state=ENDED)], 0, None), *report(shown, TARGET, 0, None)]
    assert not re.search("attempt|null", "\n".join(plain(lines)), re.IGNORECASE)


def test_an_attempt_that_the_row_has_forgotten_reads_as_its_pod_ended():
    item = row("a", "Running", attempt=2, queued_at=1, admitted_at=2)
    assert re.match("1 .*Succeeded", plain(node_report(view(item), item, [attempt(state=ENDED)], 0, None))[-2])


def test_a_name_that_no_item_can_have_starts_no_range():
    rows = [row(f"f[{index:02}]", "Skipped") for index in range(10)]
    assert len(node_table(rows, {}, 0, None, None)) == 11
