"""Just enough of an API server for the tests of schedules and certificates: objects by path, with versions."""

from copy import deepcopy

from dagrun.kube.api import Api, ApiError
from tests.simulator.server import table_of


class Objects(Api):
    def __init__(self):
        self.by_path = {}
        self.writes = []
        self.failing_write = None
        """The number of the write that takes effect, but whose answer is lost."""

    def add(self, path, body):
        version = str(len(self.writes) + 1)
        body["metadata"] = {"uid": f"uid-{version}", "generation": 1} | body["metadata"] | {"resourceVersion": version}
        self.by_path[path] = body
        self.writes.append(path)

    async def request(self, method, path, *, query=None, body=None, **_):
        if query and "limit" in query:
            items = [each for at, each in self.by_path.items() if at.startswith(f"{path}/")]
            listed = table_of(items) if "includeObject" in query else {"items": items}
            return deepcopy(listed) | {"metadata": {"resourceVersion": "1"}}
        if method == "POST":
            path = f"{path}/{body['metadata']['name']}"
            if path in self.by_path:
                raise ApiError(409, "AlreadyExists", path)
            self.add(path, deepcopy(body))
        elif (path := path.removesuffix("/status")) not in self.by_path:
            raise ApiError(404, "NotFound", path)
        elif method == "DELETE":
            self.writes.append(path)
            del self.by_path[path]
        elif method != "GET":
            self._change(path, deepcopy(body))
        if method != "GET" and len(self.writes) == self.failing_write:
            raise ApiError(0, "Unreachable", path)
        return deepcopy(self.by_path.get(path))

    def _change(self, path, changes):
        stored = self.by_path[path]
        version = stored["metadata"]["resourceVersion"]
        if changes.pop("metadata").get("resourceVersion", version) != version:
            raise ApiError(409, "Conflict", path)
        for new, old in zip(changes.pop("webhooks", []), stored.get("webhooks", []), strict=False):
            old["clientConfig"] |= new["clientConfig"]
        self.add(path, stored | changes)
