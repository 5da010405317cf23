"""Runs programs against the tests' cluster, and against no other."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from e2e.cluster.tools import search_path

TIMEOUT = 120
"""How long any wait or command may take. It only bounds a failure, so it is generous enough for a busy machine."""


def tied(*command: str) -> list[str]:
    """The command, made to end with this process even if that is killed, where the system offers that."""
    # The signal comes when the starting thread ends.
    if shutil.which("setpriv") and threading.current_thread() is threading.main_thread():
        return ["setpriv", "--pdeathsig=KILL", *command]
    return list(command)


class Commands:
    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig
        self.env = {**os.environ, "KUBECONFIG": str(kubeconfig), "PATH": search_path()}

    def run(self, *command, input=None, check=True, env=None, timeout=TIMEOUT, **options):
        """The CompletedProcess, with text. Unless `check` is false, an exit code other than 0 fails the test."""
        __tracebackhide__ = True
        words = [str(word) for word in command]
        options |= {"env": self.env | (env or {}), "timeout": timeout}
        done = subprocess.run(words, input=input or "", capture_output=True, text=True, **options)
        if check and done.returncode:
            raise AssertionError(f"`{shlex.join(words)}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def dagrun(self, *arguments, **options):
        return self.run("dagrun", *arguments, **options)

    def apply(self, *manifests: dict | Path, flags=(), check=True):
        """One `kubectl apply` of them all, in this order."""
        with tempfile.TemporaryDirectory() as directory:
            files = []
            for index, each in enumerate(manifests):
                files.append(each if isinstance(each, Path) else Path(directory, f"{index}.json"))
                if not isinstance(each, Path):
                    # Not YAML, where kubectl would read a name like `n` as a boolean.
                    files[-1].write_text(json.dumps(each))
            return self.kubectl("apply", *(f"--filename={file}" for file in files), *flags, check=check)

    def get(self, *arguments) -> dict:
        return json.loads(self.kubectl("get", *arguments, "--output=json").stdout)

    def patch(self, kind: str, name: str, /, **spec):
        """A merge patch of the spec."""
        return self.kubectl("patch", kind, name, "--type=merge", "--patch", json.dumps({"spec": spec}))
