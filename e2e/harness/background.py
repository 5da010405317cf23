"""A command that runs beside the test, which reads its output as it comes."""

import os
import pty
import re
import subprocess
from contextlib import ExitStack, contextmanager, suppress


class Background:
    """A command whose output, standard error included, is read as it comes."""

    def __init__(self, ns, arguments, terminal, env):
        self._source, sink = pty.openpty() if terminal else os.pipe()
        source = sink if terminal else subprocess.DEVNULL
        self.process = subprocess.Popen(
            ["dagrun", *arguments], env=ns.env | env, stdin=source, stdout=sink, stderr=sink
        )
        os.close(sink)
        self._read = b""

    @property
    def output(self):
        return self._read.decode(errors="replace")

    def _more(self):
        with suppress(OSError):  # A terminal reports its end as an error.
            chunk = os.read(self._source, 65536)
            self._read += chunk
            return bool(chunk)
        return False

    def expect(self, pattern):
        while not re.search(pattern, self.output):
            assert self._more(), f"it ended without {pattern!r}:\n{self.output}"

    def type(self, text):
        os.write(self._source, text.encode())

    def exit_code(self):
        while self._more():
            pass
        assert "Traceback" not in self.output
        return self.process.wait()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._source)


@contextmanager
def background_commands():
    """Gives `start(ns, *arguments, terminal=False, **env)`, and ends the commands that are left."""
    with ExitStack() as stack:

        def start(ns, *arguments, terminal=False, **env):
            command = Background(ns, arguments, terminal, env)
            stack.callback(command.close)
            return command

        yield start
