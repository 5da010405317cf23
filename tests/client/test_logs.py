import pytest

from dagrun.api.names import job_name
from dagrun.client.attempts import Attempt, attempts_of
from dagrun.client.errors import ClientError
from dagrun.client.logs import Selection, read_log, read_logs
from dagrun.kube.api import ApiError
from tests.client.builders import DROPPED, Script, listing, row, run, take, view

START = {"startedAt": "2026-01-01T00:00:00Z"}
RUNNING, ENDED = {"running": START}, {"terminated": START | {"exitCode": 0}}


def pod(node="a", number=1, state=RUNNING, job=None):
    metadata = {
        "name": f"{node}-{number}",
        "creationTimestamp": START["startedAt"],
        "labels": {"dagrun.dev/attempt": str(number)},
        "annotations": {"dagrun.dev/node": node},
        "ownerReferences": [{"kind": "Job", "name": job or job_name("r", "uid", node, number)}],
    }
    return {"metadata": metadata, "status": {"containerStatuses": [{"name": "main", "state": state}]}}


def attempt(*arguments, **options):
    return Attempt.parse(pod(*arguments, **options))


def line(time, text):
    return f"2026-01-01T02:00:{time}+02:00 {text}\n".encode()


def test_a_followed_log_neither_loses_nor_repeats_a_line_after_a_drop():
    one, two, three, four = line("01.25", "one"), line("01.5", "same"), line("01.5", "same"), line("02", "four")
    streams = [[one, two, three[:30], DROPPED], [one, two, three], [one, two, three, four], [four]]
    script = Script([pod(), pod(state=ENDED)], streams)
    assert [each.text for each in take(read_log(script.client, attempt(), follow=True))] == [
        "one",
        "same",
        "same",
        "four",
    ]
    assert script.queries[1]["sinceTime"] == "2026-01-01T00:00:01Z"


def followed(answers, *streams, **options):
    script = Script(answers, streams)
    return [each.text for each in take(read_log(script.client, attempt(), follow=True, **options))]


@pytest.mark.parametrize("tail", [b"tail\n", b"20991231 looks like a date\n"])
def test_the_unstamped_tail_with_which_a_resumed_log_starts_is_not_repeated(tail):
    long, last = line("01", "head and tail"), line("03.5", "last")
    assert followed([pod(state=ENDED)], [long, last], [tail, last]) == ["head and tail", "last"]


@pytest.mark.parametrize("cut", [10, -4])
def test_a_line_that_a_stream_ends_in_the_middle_of_comes_once_and_whole(cut):
    one, two = line("01", "one"), line("02", "a long line")
    assert followed([pod(), pod(state=ENDED)], [one, two[:cut]], [one, two], [two]) == ["one", "a long line"]


def test_an_unfinished_line_is_kept_when_the_pod_goes():
    gone = ApiError(404, "NotFound", 'pods "a-1" not found')
    assert followed([gone], [line("01", "last words")[:-1]]) == ["last words"]


def test_a_line_that_is_stamped_out_of_order_is_not_lost_in_a_drop():
    first, out, error = line("01.1", "first"), line("01.5", "out"), line("01.4", "error")
    assert followed([pod(state=ENDED)], [first, out], [first, out, error]) == ["first", "out", "error"]


def test_following_from_the_end_loses_nothing_in_a_drop_and_shows_nothing_older():
    older, old, new = line("01.1", "older"), line("01.2", "old"), line("02", "new")
    assert followed([pod(state=ENDED)], [old], [older, old], [older, old, new], tail=0) == ["new"]


def with_sidecar(state, phase="Pending"):
    whole = pod(state={"waiting": {"reason": "PodInitializing"}})
    whole["spec"] = {"initContainers": [{"name": "proxy", "restartPolicy": "Always"}], "containers": [{"name": "main"}]}
    whole["status"] |= {
        "phase": phase,
        "initContainerStatuses": [{"name": "proxy", "state": state, "lastState": ENDED}],
    }
    return whole


def test_a_sidecar_is_followed_through_its_restarts_until_its_pod_ends():
    pods = [with_sidecar(RUNNING), with_sidecar(ENDED), with_sidecar(ENDED, "Failed")]
    first, second = line("01", "first")[:-1], line("02", "second")
    assert followed(pods, [first], [second], [second], [second], container="proxy") == ["first", "second"]


def test_a_crash_looping_sidecar_has_a_log_and_is_named_while_main_has_none():
    def read(**selection):
        script = Script([listing(with_sidecar({"waiting": {}}))] * 2, [[line("01", "no config")]])
        return take(read_logs(script.client, view(row("a", "Starting")), Selection("a", **selection)))

    assert [each.text for each in read(container="proxy")] == ["no config"]
    with pytest.raises(ClientError, match=r"container main of a has not started.*--container gives the log of proxy"):
        read()
    with pytest.raises(ClientError, match='a has no container "proxi"; its pods have proxy, main'):
        read(container="proxi")


def test_a_last_line_without_a_newline_and_bytes_that_are_no_text_are_kept():
    script = Script(streams=[[line("01", ""), line("02", "end")[:-1] + b"\xff"]])
    assert [each.text for each in take(read_log(script.client, attempt(state=ENDED)))] == ["", "end\ufffd"]


def test_a_log_that_is_gone_is_reported_as_lost():
    script = Script(streams=[[ApiError(404, "NotFound", 'pods "a-1" not found')]])
    [notice] = take(read_log(script.client, attempt(), follow=True))
    assert notice.lost


def test_a_pod_that_only_carries_the_labels_is_no_attempt():
    assert attempts_of(run(), [attempt(job="someone-else"), attempt("b")]) == [attempt("b")]


@pytest.mark.parametrize(
    ("selection", "pods"),
    [
        (Selection(), ["a-2", "f[0]-1"]),
        (Selection("a"), ["a-2"]),
        (Selection("a", attempt=1), ["a-1"]),
        (Selection("a", every_attempt=True), ["a-1", "a-2"]),
        (Selection("f"), ["f[0]-1"]),
    ],
)
def test_the_default_is_the_latest_attempt_that_started(selection, pods):
    shown = view(row("a", "Starting"), row("f", "Running", items=1), row("f[0]", "Running"))
    attempts = [attempt("a", 1), attempt("a", 2), attempt("a", 3, {"waiting": {}}), attempt("f[0]")]
    assert [each.pod for each in selection.choose(shown, attempts)] == pods


def test_an_unknown_node_gets_the_nearest_name_and_an_item_to_come_is_awaited():
    shown = view(row("transform"))
    assert Selection("transform[3]").rows(shown) == []
    with pytest.raises(ClientError, match='did you mean "transform"'):
        Selection("transfrom").rows(shown)


def succeeded(number=1):
    return [{"attempt": number, "queued_at": 1, "admitted_at": 2, "started_at": 3, "finished_at": 4}]


@pytest.mark.parametrize(
    ("rows", "node", "is_shown"),
    [
        ([row("a", "Succeeded", items=0, attempt=1)], "a", False),
        ([row("a", "Skipped", attempt=1)], "a", False),
        ([row("a", "Queued", attempt=1, earlier_attempts=succeeded())], "a", False),
        ([row("other")], "a", False),
        ([row("a", "Succeeded", items=0)], "a[0]", False),
        ([row("a", "Succeeded", attempt=1)], "a[0]", False),
        ([row("a", "Queued", attempt=1, earlier_attempts=[{"attempt": 1, "reason": "Error"}])], "a", True),
        # The status is written behind the Jobs.
        ([row("a")], "a[0]", True),
        ([], "a", True),
    ],
)
def test_an_attempt_that_an_amendment_has_set_aside_is_shown_only_on_request(rows, node, is_shown):
    pods = [attempt(node)]
    assert Selection().choose(view(*rows), pods) == pods * is_shown
    assert Selection(every_attempt=True).choose(view(*rows), pods) == pods


def texts(rows, pods, selection):
    script = Script([listing(*pods)] * 2, [[line("01", "text")]] * len(pods))
    return [each.text for each in take(read_logs(script.client, view(*rows), selection))]


def test_an_attempt_that_was_set_aside_is_said_to_be():
    rows = [row("a", "Skipped", attempt=1, earlier_attempts=succeeded())]
    assert texts(rows, [pod()], Selection("a", attempt=1)) == ["from before an amendment or a retry: a #1", "text"]
    with pytest.raises(ClientError, match=r"a is Skipped and has no log.*--all-attempts gives those from before"):
        texts(rows, [pod()], Selection("a"))


def test_an_attempt_without_a_log_is_named_with_the_cause():
    earlier = [succeeded()[0] | {"reason": "Disrupted"}, {"attempt": 2, "reason": "StartTimeout", "admitted_at": 5}]
    rows = [row("a", "Running", attempt=3, queued_at=6, admitted_at=7, started_at=8, earlier_attempts=earlier)]
    pods = [pod(number=3)]
    assert texts(rows, pods, Selection("a")) == ["text"]
    assert texts(rows, pods, Selection("a", every_attempt=True)) == [
        "no log of a #1: the pod is gone",
        "no log of a #2: the container never started",
        "text",
    ]
    assert texts(rows, [pod()], Selection("a")) == ["no log of a #3: the pod is gone", "text"]
    for number, cause in ((1, "the pod is gone"), (2, "the container never started")):
        with pytest.raises(ClientError, match=f"attempt {number} of a has no log: {cause}$"):
            texts(rows, pods, Selection("a", attempt=number))
