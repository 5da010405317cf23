"""Runs `dagrun run` as a user would, in a folder with no kubeconfig, and with a store and a TMPDIR of its own."""

import json
import os
import pty
import subprocess
import sys
import textwrap
from pathlib import Path

DAGRUN = str(Path(sys.executable).with_name("dagrun"))
PATIENCE = 120


def run_of(*nodes, name="r", **spec):
    spec = {"defaults": {"image": "busybox:1.36"}, "nodes": list(nodes), **spec}
    return {"apiVersion": "dagrun.dev/v1alpha1", "kind": "DagRun", "metadata": {"name": name}, "spec": spec}


def node(name, script, *dependencies, **fields):
    return {"name": name, "dependsOn": list(dependencies), **({"script": script} if script else {}), **fields}


class Ended:
    def __init__(self, done):
        self.code, self.out, self.err = done.returncode, done.stdout, done.stderr

    @property
    def status(self):
        assert self.out, self.err
        return json.loads(self.out)["status"]

    @property
    def rows(self):
        return {row["name"]: row for row in self.status["nodes"]}

    @property
    def result(self):
        assert self.code == 0, self.err + self.out
        return self.status.get("result")

    @property
    def failure(self):
        return self.status["primaryFailure"]


class Laptop:
    def __init__(self, folder):
        self.folder, self.store, self.temporary = folder, folder / "store", folder / "tmp"
        self.temporary.mkdir()
        own = {"DAGRUN_STORE": self.store, "TMPDIR": self.temporary, "KUBECONFIG": folder / "none"}
        self._options = {"cwd": folder, "env": os.environ | {name: str(each) for name, each in own.items()}}
        self._started = []

    def write(self, name, content):
        """Saves text, or manifests as the documents of one file, and returns the name."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content) if isinstance(content, str) else "\n---\n".join(map(json.dumps, content))
        (self.folder / name).write_text(text, "utf-8")
        return name

    def dagrun(self, *arguments, typed=""):
        words = [DAGRUN, *arguments]
        return Ended(
            subprocess.run(words, input=typed, capture_output=True, text=True, timeout=PATIENCE, **self._options)
        )

    def run(self, *nodes, flags=(), typed="", **spec):
        return self.dagrun("run", self.write("run.yaml", [run_of(*nodes, **spec)]), "-o", "json", *flags, typed=typed)

    def python(self, source, *flags):
        return self.dagrun("run", self.write("flow.py", source), "-o", "json", *flags)

    def start(self, *nodes, **spec):
        words = [DAGRUN, "run", self.write("run.yaml", [run_of(*nodes, **spec)]), "-j", "8"]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._started.append(subprocess.Popen(words, text=True, **streams, **self._options))
        return self._started[-1]

    def start_on_terminal(self, *nodes, **spec):
        """Returns the command, and the other end of its terminal."""
        own, terminal = pty.openpty()
        words = [DAGRUN, "run", self.write("run.yaml", [run_of(*nodes, **spec)])]
        options = self._options | {"env": self._options["env"] | {"TERM": "xterm", "COLUMNS": "100"}}
        self._started.append(subprocess.Popen(words, stdin=terminal, stdout=terminal, stderr=terminal, **options))
        os.close(terminal)
        return self._started[-1], os.fdopen(own, "r+b", buffering=0)

    def close(self):
        for each in self._started:
            each.kill()
            each.communicate()
