import asyncio

import pytest

from dagrun.client import control
from dagrun.client.errors import ClientError, Trouble
from dagrun.client.submit import changes
from dagrun.kube.api import ApiError
from tests.client.builders import DROPPED, Script, event, manifest

GUARD_FAILED = ApiError(422, "Invalid", "the server rejected our request")


def request(request_id):
    return {"id": request_id, "action": "Retry"}


def accepted(request_id):
    return {"id": request_id, "outcome": "Accepted"}


def written(calls):
    patch = next(body for method, _, body in reversed(calls) if method == "PATCH")
    return next(operation["value"] for operation in patch if operation["path"] == "/spec/requests")


def stored(calls):
    return manifest(generation=5, spec={"requests": written(calls)})


def answered(calls):
    return manifest(generation=5, spec={"requests": written(calls)}, requests=[accepted(written(calls)[-1]["id"])])


def test_a_request_prunes_the_answered_and_keeps_one_that_was_added_meanwhile():
    before = manifest(spec={"requests": [request("old")]}, requests=[accepted("old")])
    raced = manifest(generation=2, spec={"requests": [request("old"), request("theirs")]}, requests=[accepted("old")])
    script = Script([before, GUARD_FAILED, raced, answered])
    answer = asyncio.run(control.retry(script.client, "r", ["a"]))
    assert written(script.calls) == [request("theirs"), request(answer.id) | {"nodes": ["a"]}]


def test_a_write_whose_answer_was_lost_is_not_made_twice():
    script = Script([manifest(), DROPPED, answered])
    assert asyncio.run(control.retry(script.client, "r")).outcome == "Accepted"
    assert [method for method, _, _ in script.calls] == ["GET", "PATCH", "GET"]


def test_a_refusal_of_the_server_is_not_taken_for_a_race():
    with pytest.raises(ApiError):
        asyncio.run(control.retry(Script([manifest(), GUARD_FAILED, manifest()]).client, "r"))


def test_an_answer_is_seen_although_another_caller_prunes_it_at_once():
    def both(calls):
        return event("MODIFIED", answered(calls)) + event("MODIFIED", manifest(generation=6))

    assert asyncio.run(control.retry(Script([manifest(), stored], [[both]]).client, "r")).outcome == "Accepted"


def test_a_request_that_another_edit_removed_is_reported():
    script = Script([manifest(), stored], [[event("MODIFIED", manifest(generation=6))]])
    with pytest.raises(ClientError, match="removed the request"):
        asyncio.run(control.retry(script.client, "r"))


def test_a_full_list_of_unanswered_requests_loses_none():
    script = Script([manifest(spec={"requests": [request(str(number)) for number in range(50)]})])
    with pytest.raises(ClientError, match="50 requests") as raised:
        asyncio.run(control.retry(script.client, "r"))
    assert raised.value.trouble is Trouble.NO_OPERATOR


@pytest.mark.parametrize("message", ["x" * (120 * 1024 + 1), "a\0b", "\udcff"], ids=["long", "NUL", "not UTF-8"])
def test_a_message_that_no_container_could_get_is_refused_before_any_call(message):
    with pytest.raises(ClientError) as raised:
        asyncio.run(control.send(Script().client, "r", "a", message))
    assert raised.value.trouble is Trouble.BAD_INPUT


def test_cancel_leaves_an_ended_run_as_it_is():
    _, changed = asyncio.run(control.cancel(Script([manifest(phase="Failed")]).client, "r"))
    assert not changed


def test_submitting_again_replaces_the_definition_and_keeps_what_commands_set():
    current = manifest(spec={"nodes": [1], "timeout": "1h", "suspend": True, "requests": [request("x")]})
    [operation] = changes(current, {"metadata": {}, "spec": {"nodes": [2]}})
    assert operation["value"] == {"nodes": [2], "suspend": True, "requests": [request("x")]}


@pytest.mark.parametrize("steer", [control.retry, control.cancel, control.resume])
def test_a_run_without_a_spec_is_refused_in_words(steer):
    bare = {key: value for key, value in manifest().items() if key != "spec"}
    with pytest.raises(ClientError, match="has no spec"):
        asyncio.run(steer(Script([bare]).client, "r"))


@pytest.mark.parametrize("steer", [control.cancel, control.suspend, control.resume, control.retry])
def test_a_run_that_took_the_name_of_the_one_that_was_meant_is_left_alone(steer):
    script = Script([manifest(uid="new")])
    with pytest.raises(ClientError, match="another run has its name"):
        asyncio.run(steer(script.client, "r", uid="old"))
    assert [method for method, *_ in script.calls] == ["GET"]
