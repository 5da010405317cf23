import hashlib
import io
import os
import socket
import subprocess
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dagrun.helper import web
from dagrun.store import artifacts, folders
from dagrun.store.bucket import PART_BYTES
from dagrun.store.errors import DamagedError, MissingError
from e2e.cluster.daemon import poll


def test_a_folders_digest_depends_on_its_content_alone(store, tmp_path):
    def digest(name, *files):
        (tmp_path / name).mkdir()
        for each in files:
            (tmp_path / name / each).write_text(each)
            os.utime(tmp_path / name / each, (0, len(name)))
        return artifacts.upload(tmp_path / name, store.access.open(store.bucket.url(name)))["digest"]

    assert digest("one", "a", "b") == digest("other", "b", "a") != digest("third", "a")


def test_an_upload_that_breaks_leaves_nothing(store):
    def chunks():
        yield bytes(2 * PART_BYTES)
        raise OSError("it shrank")

    with pytest.raises(Exception, match="it shrank"):
        store.bucket.upload("key", chunks(), 3 * PART_BYTES)
    with pytest.raises(MissingError):
        store.bucket.stat("key")


def member(name, kind=tarfile.REGTYPE, target=""):
    made = tarfile.TarInfo(name)
    made.type, made.linkname = kind, target
    return made


@pytest.mark.parametrize(
    "members",
    [
        [member("../outside/x")],
        [member("/outside")],
        [member("link", tarfile.SYMTYPE, "../outside"), member("link/x")],
        [member("link", tarfile.SYMTYPE, "../outside"), member("link/x", tarfile.SYMTYPE, "y")],
        [member("link", tarfile.SYMTYPE, "../outside/x"), member("link")],
        [member("hard", tarfile.LNKTYPE, "../outside")],
        [member("device", tarfile.CHRTYPE)],
    ],
)
def test_unpacking_cannot_write_outside_its_folder(members, tmp_path):
    (tmp_path / "outside").mkdir()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for each in members:
            archive.addfile(each)
    with pytest.raises(DamagedError):
        folders.unpack(io.BytesIO(packed.getvalue()), tmp_path / "in", with_owners=False)
    assert not list((tmp_path / "outside").iterdir())


def test_a_file_over_http_is_held_to_its_checksum(tmp_path):
    (tmp_path / "file").write_bytes(b"content")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/file"
        web.download(f"{url}#sha256={hashlib.sha256(b'content').hexdigest()}", tmp_path / "good", 30, None)
        with pytest.raises(DamagedError):
            web.download(f"{url}#sha256={'0' * 64}", tmp_path / "bad", 30, None)
        with pytest.raises(MissingError):
            web.download(f"{url}-not", tmp_path / "bad", 30, None)
        server.shutdown()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["file", "good"]


@pytest.mark.needs("git")
def test_a_git_repository_is_checked_out_at_its_head_a_tag_or_a_commit(tmp_path):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.run(
            ["git", *identity, "-C", tmp_path / "repo", *words], check=True, capture_output=True, text=True
        ).stdout

    (tmp_path / "repo").mkdir()
    git("init")
    for text in ("one", "two"):
        (tmp_path / "repo" / "file").write_text(text)
        git("add", "file")
        git("commit", "-m", text)
        git("tag", "-m", text, text)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = f"{git('--exec-path').strip()}/git-daemon"
    with subprocess.Popen(
        [program, "--listen=127.0.0.1", f"--port={port}", "--export-all", f"--base-path={tmp_path}"]
    ) as daemon:
        try:
            url = f"git://127.0.0.1:{port}/repo"
            poll(lambda: not subprocess.run(["git", "ls-remote", url], capture_output=True).returncode, "git daemon")
            for number, (revision, text) in enumerate(
                [("", "two"), ("#one", "one"), (f"#{git('rev-parse', 'HEAD').strip()}", "two")]
            ):
                web.clone(url + revision, tmp_path / str(number), 30, None)
                assert (tmp_path / str(number) / "file").read_text() == text
            with pytest.raises(MissingError, match="no branch or tag three"):
                web.clone(f"{url}#three", tmp_path / "none", 30, None)
        finally:
            daemon.kill()
