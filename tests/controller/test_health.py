import pytest

from dagrun.controller.runtime.health import Health
from dagrun.controller.runtime.servers import Address


@pytest.mark.parametrize(("status", "live"), [(0, True), (429, True), (503, True), (401, False), (403, False)])
def test_only_a_lasting_refusal_of_a_watch_fails_the_probes(status, live):
    health = Health()
    health.note_answer("/pods", status)
    assert health.why_not_live() == []
    for _ in range(20):
        health.note_answer("/pods", status)
        health.note_answer("/jobs", 200)
    assert (not health.why_not_live(), not health.why_not_ready()) == (live, live)
    health.note_answer("/pods", 200)
    assert health.why_not_ready() == []


def test_loops_that_keep_dying_fail_liveness_until_they_have_stopped_doing_so():
    now = [0]
    health = Health(lambda: now[0])
    for _ in range(3):
        assert health.why_not_live() == []
        health.note_fault()
    assert "keeps dying" in health.why_not_live()[0]
    now[0] = 3600
    assert health.why_not_live() == []


def test_what_is_not_set_up_yet_fails_readiness_alone():
    health = Health()
    health.awaited.add("the watches")
    assert (health.why_not_live(), health.why_not_ready()) == ([], ["waiting for the watches"])


def test_an_address_needs_a_port_and_may_lack_a_host():
    assert [Address.parse(each) for each in (":80", "[::1]:80")] == [Address("", 80), Address("::1", 80)]
    for text in ("8080", "host:", ":65536", ":-1", ":²"):
        with pytest.raises(ValueError, match="HOST:PORT"):
            Address.parse(text)
