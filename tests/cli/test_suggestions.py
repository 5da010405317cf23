"""A command that dagrun suggests can be pasted as it is, and reaches the same run."""

import asyncio
import shlex

import pytest
from typer.testing import CliRunner

from dagrun.cli.commands.submit.command import SubmitFormat
from dagrun.cli.commands.submit.outcome import send_all
from dagrun.cli.main import build_app
from dagrun.cli.output.report import failure
from dagrun.cli.target import Target
from dagrun.kube.api import ApiError
from tests.client.builders import Script, listing, manifest, row, view

MISSING = ApiError(404, "NotFound", 'dagruns.dagrun.dev "r" not found')


def failed(node):
    return {"phase": "Failed", "primaryFailure": {"node": node, "reason": "Error", "message": "exit code 1"}}


@pytest.fixture
def target_of(monkeypatch):
    """Parses a command line, and stops where the command would connect."""
    targets = []
    monkeypatch.setenv("KUBECONFIG", "unused")
    monkeypatch.setattr(Target, "run", lambda target, action: targets.append(target))

    def parse(line):
        done = CliRunner().invoke(build_app(), shlex.split(line)[1:])
        assert done.exit_code == 0, done.output
        return targets.pop()

    return parse


@pytest.mark.parametrize("line", ["dagrun --kubeconfig prod get r", "dagrun get r --kubeconfig prod"])
def test_the_kubeconfig_is_kept_wherever_it_was_given(line, target_of):
    assert target_of(line).command("watch", "r") == "dagrun watch r --kubeconfig prod"


def test_a_node_whose_name_starts_with_a_dash_is_not_taken_for_an_option(target_of):
    shown = view(row("-O2", "Failed", started_at=1), **failed("-O2"))
    [line] = [each.plain for each in failure(shown, Target("team")) if "whole log" in each.plain]
    assert target_of(line.partition(":")[2]) == Target("team")


@pytest.mark.parametrize(("default", "option"), [("team", ""), ("default", " -n team")])
def test_a_run_that_its_file_puts_in_another_namespace_is_named_with_it(default, option, capsys):
    ended = manifest(**failed("a"))
    client = Script([MISSING, ended, ended, listing(ended)]).client.within(default)
    asyncio.run(send_all(client, Target(), [manifest()], SubmitFormat.TEXT, wait=True, watch=False, timeout=None))
    assert f"try again:  dagrun retry r{option}\n" in capsys.readouterr().out
