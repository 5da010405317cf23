"""Makes, reads and removes the files of one attempt."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dagrun.definition.model import Work
from dagrun.local.paths import PathMap, declared_paths, mounted_folders, written_paths
from dagrun.store import folders


class AttemptFiles:
    """The process works in `root`, which stands for its container's `/`. dagrun's own files lie beside that."""

    def __init__(self, work: Work, root: str, run_paths: PathMap) -> None:
        self.root = root
        self.paths = run_paths.with_own(declared_paths(work), root)
        self.result, self.script = Path(f"{root}.result"), Path(f"{root}.script")
        self.stdout_folder = f"{root}.output"
        self._work, self._main = work, work.pod["spec"]["containers"][0]

    def make(self, volumes: Mapping[str, Path]) -> None:
        """Makes the folders that the process expects, and links those of the workspace's volumes."""
        Path(self.root).mkdir()
        self.result.touch(exist_ok=False)
        for mount in sorted(self._main.get("volumeMounts") or (), key=lambda each: each["mountPath"]):
            if volume := volumes.get(mount.get("name")):
                folder = Path(PathMap({"/": str(volume)}).locate(mount.get("subPath", "")))
                link = Path(self.paths.locate(mount["mountPath"]))
                folder.mkdir(parents=True, exist_ok=True)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(folder)
        parents = [path.rpartition("/")[0] for path in map(self.paths.locate, written_paths(self._work))]
        whole = [*mounted_folders(self._work), *(path for path in written_paths(self._work) if path.endswith("/"))]
        for path in [*parents, *map(self.paths.locate, whole)]:
            Path(path).mkdir(parents=True, exist_ok=True)

    def working_folder(self) -> str:
        if not (declared := self._main.get("workingDir")):
            return self.root
        moved = self.paths.rewrite(declared)
        folder = Path(moved if moved != declared or Path(declared).is_dir() else self.root + declared)
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder)

    def read_result(self, limit: int) -> str:
        """Returns the result with the paths that the node declared. Of a longer one, a little more than `limit`."""
        content = b""
        with suppress(OSError), self.result.open("rb", buffering=0) as file:
            content = file.read(limit + 4096)
        return self.paths.restore(content.decode(errors="replace"))

    def remove(self) -> None:
        with suppress(OSError):  # What is left goes with the run's folder.
            self.result.unlink()
            if self._work.interpreter or self._work.data:
                self.script.unlink(missing_ok=True)
                folders.remove(Path(self.stdout_folder))
            try:
                Path(self.root).rmdir()  # Most are empty, which spares the walk.
            except OSError:
                folders.remove(Path(self.root))
