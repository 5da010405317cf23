"""Files and folders that pass through a real S3 server."""

import json
import shutil
from pathlib import Path

import pytest

from e2e.cluster import images
from e2e.cluster.s3 import BUCKET
from e2e.data.storage import EXAMPLES, LOCKED_DOWN, Objects, on_main, reasons, wait_message
from e2e.harness import HOLD, node, run

MAKE = node("make", script="echo content >/out/file", produces={"file": "/out/file"})
TAKE = node("take", "make", script="cat /in/file", consumes={"/in/file": "nodes.make.artifacts.file"})


@pytest.mark.core
def test_a_map_reduce_passes_files_with_no_workspace_and_then_comes_from_the_cache(ns, s3, tmp_path):
    ns.apply(*s3.manifests(), EXAMPLES / "map-reduce.yaml")
    assert ns.succeeded("words").node("total")["result"] == "4 fox"
    assert not ns.get("persistentvolumeclaims")["items"]
    ns.dagrun("submit", EXAMPLES / "map-reduce.yaml", "--name=again", "--wait")
    assert ns.succeeded("again").node("total")["result"] == "4 fox"
    assert not ns.observer.attempts("again")
    assert "count[2]  counts  File" in ns.dagrun("artifacts", "again").stdout
    ns.dagrun("artifacts", "again", "total", "--out", tmp_path)
    assert (tmp_path / "table").read_text().startswith("4 fox\n4 the\n")
    twice = ns.dagrun("artifacts", "again", "total", "--out", tmp_path, check=False)
    assert (twice.returncode, "exists already" in twice.stderr) == (2, True)


def test_a_folder_keeps_its_modes_its_empty_folders_and_its_links(ns, s3):
    script = """mkdir -p /out/tree/empty '/out/tree/a b'; cd /out/tree; echo 'echo ran' >'a b/run'; chmod 750 'a b/run'
    ln -s 'a b/run' link; chmod 700 empty; head -c 20000000 /dev/urandom >large; md5sum large >sum"""
    check = "cd /in; ./link; md5sum -c sum; stat -c '%a %F %n' empty 'a b/run'; readlink link"
    check += "; ls -A /optional 2>/dev/null || echo none"
    make = node(
        "make", script=script, produces={"tree": "/out/tree", "maybe": {"path": "/out/maybe", "optional": True}}
    )
    consumes = {"/in": "nodes.make.artifacts.tree", "/optional": "nodes.make.artifacts.maybe"}
    ns.apply(*s3.manifests(), run("r", make, node("check", "make", script=check, consumes=consumes)))
    ns.succeeded("r")
    lines = ["ran", "large: OK", "700 directory empty", "750 regular file a b/run", "a b/run", "none"]
    assert ns.logs("r", "check").splitlines() == lines


def test_a_distroless_image_that_is_not_root_and_is_read_only_takes_part(ns, s3, cluster, tmp_path):
    # Under this name busybox is only cp.
    images.write_image_of(
        tmp_path / "image.tar", "localhost/cp:1", Path(shutil.copy(shutil.which("busybox"), tmp_path / "cp")), "4321"
    )
    cluster.launched.import_image(tmp_path / "image.tar")
    copy = {"image": "localhost/cp:1", "consumes": {"/in/file": "nodes.make.artifacts.file"}, "dependsOn": ["make"]}
    copy |= {
        "produces": {"all": "/out"},
        "podTemplate": on_main(securityContext=LOCKED_DOWN),
        "args": ["/in/file", "/out/copy"],
    }
    consumes = {"/in": "[nodes.plain.artifacts.all, nodes.wrapped.artifacts.all]"}
    read = node("read", "plain", "wrapped", script="cat /in/0/copy /in/1/copy", consumes=consumes)
    ns.apply(
        *s3.manifests(), run("r", MAKE, copy | {"name": "plain"}, copy | {"name": "wrapped", "command": ["/cp"]}, read)
    )
    ns.succeeded("r")
    assert ns.logs("r", "read") == "content\ncontent\n"


def test_a_retry_passes_on_only_its_own_attempt_and_a_failure_can_leave_a_report(ns, s3):
    script = "mkdir /out/d; echo x >/out/d/$DAGRUN_ATTEMPT; [ $DAGRUN_ATTEMPT = 2 ]"
    flaky = node("flaky", script=script, retries=1, produces={"d": {"path": "/out/d", "onFailure": True}})
    products = {"report": {"path": "/out/report", "onFailure": True}, "other": "/out/report"}
    failing = node("failing", script="echo why >/out/report; exit 3", produces=products, allowFailure=True)
    consumes = {"/d": "nodes.flaky.artifacts.d", "/report": "nodes.failing.artifacts.report"}
    ns.apply(
        *s3.manifests(),
        run("r", flaky, failing, node("read", "flaky", "failing", script="ls /d; cat /report", consumes=consumes)),
    )
    assert list(ns.succeeded("r").node("failing")["artifacts"]) == ["report"]
    assert ns.logs("r", "read") == "2\nwhy\n"


def test_urls_are_consumed_and_written(ns, s3):
    objects, base = Objects(s3), f"s3://{BUCKET}/public/{ns.name}"
    objects.write(f"{base}/set/a", b"a\n")
    objects.write(f"{base}/set/deep/b", b"b\n")
    web = node("web", script="mkdir /www; echo page >/www/p; exec httpd -f -p 8080 -h /www", service=True)
    web["podTemplate"] = on_main(readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1})
    consumes = {"/one": f"{base}/set/a", "/set": f"{base}/set/", "/page": "'http://' + nodes.web.ip + ':8080/p'"}
    produces = {"all": {"path": "/out/all", "to": f"{base}/${{{{ run.name }}}}.txt"}}
    join = node("join", "web", script="cat /one /set/deep/b /page >/out/all", consumes=consumes, produces=produces)
    ns.apply(*s3.manifests(), run("r", web, join))
    ns.succeeded("r")
    assert objects.read(f"{base}/r.txt") == b"a\nb\npage\n"


def test_a_node_waits_visibly_for_a_store_and_for_the_right_credentials(ns, s3):
    secret, store = s3.manifests()
    ns.apply(run("r", MAKE, TAKE, node("plain"), node("cached", cache=True)))
    ns.wait_node("r", "plain", "Succeeded")
    for name in ("make", "cached"):
        wait_message(ns, "r", name, "has no DagStore")
    ns.apply(secret | {"stringData": secret["stringData"] | {"AWS_SECRET_ACCESS_KEY": "wrong"}}, store)
    for name in ("make", "cached"):
        wait_message(ns, "r", name, "SignatureDoesNotMatch.*check the credentials")
    ns.wait("dagstores", "default", lambda it: it["status"]["conditions"][0]["reason"] == "Unavailable")
    assert "check the credentials in the Secret dagrun-store" in ns.dagrun("get", "r").stdout
    ns.apply(secret)
    ns.succeeded("r")
    ns.kubectl("wait", "dagstore/default", "--for=condition=Ready")
    assert ns.logs("r", "take") == "content\n"


def test_what_is_missing_deleted_changed_or_too_large_for_the_disk_fails_clearly(ns, s3):
    names = ("gone", "changed", "large")
    script = "echo one >/out/gone; echo one >/out/changed; head -c 30000000 /dev/zero >/out/large"
    make = node("make", script=script, produces={name: f"/out/{name}" for name in names})
    takers = [node(name, "gate", consumes={"/in": f"nodes.make.artifacts.{name}"}) for name in names]
    takers[2]["podTemplate"] = {
        "spec": {"volumes": [{"name": "dagrun-data", "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}]}
    }
    foreign = node("foreign", consumes={"/in": f"s3://{BUCKET}/other/v1/cache/"})
    nodes = make, node("gate", "make", script=HOLD), *takers, node("nothing", produces={"x": "/out/x"}), foreign
    ns.apply(*s3.manifests(), run("r", *nodes))
    artifacts, objects = ns.wait_node("r", "make", "Succeeded").node("make")["artifacts"], Objects(s3)
    objects.delete(artifacts["gone"]["url"])
    objects.write(artifacts["changed"]["url"], b"two\n")
    ns.release("r", "gate")
    ended = ns.finished("r")
    expected = {
        "gone": ("ArtifactLost", "does not exist"),
        "changed": ("ArtifactLost", "content has changed"),
        "large": ("TransferFailed", "No space left"),
        "nothing": ("OutputMissing", "nothing at /out/x"),
        "foreign": ("StartFailed", "namespace other"),
    }
    for name, (reason, words) in expected.items():
        assert (reasons(ended)[name], words in ended.node(name)["message"]) == (reason, True), json.dumps(
            ended.node(name)
        )
