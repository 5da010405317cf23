"""The command inlines each `scriptFile`, and compiles the sub-graphs of a flow."""

import json

import pytest

from dagrun.flow.files import InputError, load

SCRIPT = "print('größe')\nprint(2)\n"


def manifest(folder, **fields):
    spec = {"nodes": [{"name": "part", "nodes": [{"name": "a", **fields}]}]}
    path = folder / "run.json"
    path.write_text(json.dumps({"apiVersion": "dagrun.dev/v1alpha1", "kind": "DagRun", "spec": spec}))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_script_is_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "train.py").write_text(SCRIPT, encoding, newline=newline)
    [run] = load(manifest(tmp_path, scriptFile="train.py"))
    assert run.body["spec"]["nodes"][0]["nodes"] == [{"name": "a", "script": SCRIPT}]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"scriptFile": "gone.py"}, '"gone.py" cannot be read: no such file'),
        ({"scriptFile": "../secret"}, "is outside this file's folder"),
        ({"scriptFile": "link"}, "is outside this file's folder"),
        ({"scriptFile": "."}, "is no file"),
        ({"scriptFile": 3}, "must be the name of a file"),
        ({"scriptFile": "huge"}, "more than 120 KiB"),
        ({"scriptFile": "latin"}, "not UTF-8 text"),
        ({"scriptFile": "huge", "script": "true"}, "cannot be set together with script"),
    ],
)
def test_a_file_that_cannot_be_inlined_is_named_with_the_cause(tmp_path, fields, cause):
    (folder := tmp_path / "project").mkdir()
    (tmp_path / "secret").write_text("key")
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "huge").write_text("x" * 2**20)
    (folder / "latin").write_text(SCRIPT, "latin-1")
    with pytest.raises(InputError, match=cause):
        load(manifest(folder, **fields))


def test_a_flow_has_sub_graphs_calls_and_finally(tmp_path):
    (tmp_path / "alert.sh").write_text("echo alert")
    (tmp_path / "a.flow").write_text("""
        workflow "w" {
            task "part" {
                nodes {
                    task "load" { from = "shared", with { row_count = "1" }, retry_policy { on_oom { max = 1Gi } } }
                }
                returns = "nodes.load.result"
            }
            finally { task "alert" { script_file = "alert.sh" } }
        }
    """)
    call = {"name": "load", "from": "shared", "with": {"row_count": "1"}, "retryPolicy": {"onOOM": {"max": "1Gi"}}}
    assert load(tmp_path / "a.flow")[0].body["spec"] == {
        "nodes": [{"name": "part", "nodes": [call], "returns": "nodes.load.result"}],
        "finally": [{"name": "alert", "script": "echo alert"}],
    }


@pytest.mark.parametrize(
    ("text", "cause"), [('finally = ["a"]', "finally holds tasks"), ('defaults { task "a" { } }', "a task belongs in")]
)
def test_a_task_in_the_wrong_place_is_an_error(tmp_path, text, cause):
    (tmp_path / "a.flow").write_text(f'workflow "w" {{ {text} }}')
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "a.flow")
