"""Installs the wrapper that starts a node's command, and reads what it leaves.

The wrapper is a script for the helper's own bash, which comes with its libraries, so the node's image needs nothing.
It keeps standard output apart from standard error, which Kubernetes' log does not. It copies out the paths that no
volume may cover. And it tells the collecting container of the exit at once, where the operator would take seconds.
"""

import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from dagrun.api.helper import Document

STDOUT = "stdout"
COPIES = "copies"
_EXIT = "exit"

# The names are unusual, since the command would inherit a changed variable of its own.
_SCRIPT = """\
_dagrun_tool() {{ {bin}/ld.so --library-path {bin} {bin}/"$@"; }}
# A command in the background would ignore two signals, and lose its input.
(trap - INT QUIT; exec -- "$@") <&0 {redirection} &
_dagrun_pid=$!
for _dagrun_signal in TERM INT HUP QUIT USR1 USR2; do
  trap "kill -$_dagrun_signal $_dagrun_pid 2>/dev/null" $_dagrun_signal
done
while kill -0 $_dagrun_pid 2>/dev/null; do wait $_dagrun_pid 2>/dev/null; done
wait $_dagrun_pid 2>/dev/null
_dagrun_code=$? _dagrun_failed=
# What the command has left running would end with the container, and must not write until then.
[ $$ != 1 ] || kill -KILL -1 2>/dev/null
{afterwards}
echo "$_dagrun_code$_dagrun_failed" 1<>{exit}
exit $_dagrun_code
"""


class Exit(NamedTuple):
    code: int
    failed_copies: frozenset[int] | None
    """The numbers of the paths that could not be copied; None if the wrapper did not get that far."""


def install(volume: Path, wanted: Document) -> None:
    """Writes the wrapper and its programs into the volume, which the main container has at the same path."""
    folder = volume / "bin"
    folder.mkdir(exist_ok=True)
    _copy_programs(["bash", *["cat"] * wanted["stdout"], *["cp"] * bool(wanted["copies"])], folder)
    (volume / COPIES).mkdir(exist_ok=True)
    (volume / STDOUT).write_bytes(b"")
    # The room for the exit code is taken now, since the command may fill the disk.
    (volume / _EXIT).write_text(" " * 1024)
    stdout = shlex.quote(str(volume / STDOUT))
    afterwards = [f"_dagrun_tool cat {stdout}"] * wanted["stdout"]
    for number, path in enumerate(map(shlex.quote, wanted["copies"])):
        copy = f"_dagrun_tool cp -RH --preserve=mode -- {path} {shlex.quote(str(volume / COPIES / str(number)))}"
        afterwards.append(f"[ ! -e {path} ] || {copy} || _dagrun_failed+=' {number}'")
    script = _SCRIPT.format(
        bin=shlex.quote(str(folder)),
        redirection=f">>{stdout}" if wanted["stdout"] else "",
        afterwards="\n".join(afterwards),
        exit=shlex.quote(str(volume / _EXIT)),
    )
    (folder / "run").write_text(script, encoding="utf-8")


def _copy_programs(names: list[str], folder: Path) -> None:
    """Copies programs of this image with their libraries, and the loader that can start them anywhere."""
    for name in names:
        if (program := shutil.which(name)) is None:
            raise OSError(0, f"the helper's image has no {name}")
        shutil.copy(program, folder / name)
        # With this variable the loader lists the libraries, and runs nothing.
        needs = subprocess.run([program], env={"LD_TRACE_LOADED_OBJECTS": "1"}, capture_output=True, text=True).stdout
        for library, path in re.findall(r"(?:(\S+) => )?(/\S+) \(0x", needs):
            if not (copy := folder / (library or "ld.so")).exists():
                shutil.copy(path, copy)


def read_exit(volume: Path) -> Exit | None:
    """Returns how the command has ended, once the wrapper has said so."""
    line, is_whole, _ = (volume / _EXIT).read_text(errors="replace").partition("\n")
    if not (is_whole and re.fullmatch(r"\d+( \d+)*", line)):
        return None
    code, *failed = map(int, line.split())
    return Exit(code, frozenset(failed))
