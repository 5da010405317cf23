"""Adds to a pod the helper containers that bring its node's data in and out. The user's image needs nothing for it."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from dagrun.api import helper, names
from dagrun.api.base import JsonObject, stored_size
from dagrun.api.phases import NodeReason
from dagrun.api.store import DagStoreSpec
from dagrun.api.urls import ObjectUrl
from dagrun.definition.data import Data, bare_source, entries
from dagrun.definition.rules.data_bodies import unreachable_path
from dagrun.definition.rules.pods import CONTAINER_LISTS, merge
from dagrun.definition.variables import NodeError
from dagrun.definition.written_paths import route, runs_as
from dagrun.engine.facts import AttemptId
from dagrun.store import layout

_MESSAGE_BYTES = 4096
_POD_MESSAGE_BYTES = 12 * 1024
_MOST_PLAN_BYTES = 1_000_000
_EXIT_CODE_VOLUME = "dagrun-exit-code"
_LIMITS = {"cpu": "1", "memory": "256Mi"}
_LOCKED_DOWN = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
# Only the image knows its user then, and only root can read every user's files.
_AS_ROOT = {"runAsUser": 0, "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE", "FOWNER"]}}
_IDENTITY = ("runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile", "seLinuxOptions", "appArmorProfile")


@dataclass(frozen=True, slots=True)
class DataSettings:
    """Holds what a pod's helpers get from the operator and from the namespace."""

    image: str
    namespace: str = ""
    store: DagStoreSpec | None = None


def message_limit(spec: JsonObject, further_containers: int = 0) -> int:
    """Returns the length at which the kubelet cuts each termination message of this pod."""
    count = further_containers + sum(len(spec.get(name) or ()) for name in CONTAINER_LISTS)
    return min(_MESSAGE_BYTES, _POD_MESSAGE_BYTES // count)


def over_message_limit(limit: int) -> str:
    """Says why a node has failed whose result has reached the `message_limit`."""
    return f"its result must stay under {limit} bytes; with resultFrom it may have 1 MiB"


def take_overrides(spec: JsonObject) -> dict[str, JsonObject]:
    """Removes the entries with a helper's name from the pod, and returns them by name."""
    found: dict[str, JsonObject] = {}
    for name in CONTAINER_LISTS:
        if own := {each["name"]: each for each in spec.get(name) or () if each["name"] in helper.HELPER_CONTAINERS}:
            found |= own
            spec[name] = [each for each in spec[name] if each["name"] not in own]
    return found


class DataPod:
    """Changes one pod template in place."""

    def __init__(self, pod: JsonObject, attempt: AttemptId, settings: DataSettings, overrides: JsonObject) -> None:
        self._annotations, self._spec = pod["metadata"]["annotations"], pod["spec"]
        self._main = self._spec["containers"][0]
        self._attempt = attempt
        self._settings = settings
        self._overrides = overrides
        self._folders: list[str] = []
        self._copies: list[str] = []
        self._fetched_in_volumes: list[str] = []

    def apply(self, data: Data) -> None:
        if data.resource:
            self._manage(data.resource)
            return
        is_wrapped = bool(self._main.get("command"))
        if data.reads_stdout and not is_wrapped:
            self._annotations[names.ANNOTATION_RESULT_IN_LOG] = names.MAIN_CONTAINER
        collects = bool(data.written_files or data.outputs) or (data.reads_stdout and is_wrapped)
        plans = {helper.FETCH_CONTAINER: {"consumes": self._consumed(data), "folders": self._folders}}
        if collects:
            plans[helper.COLLECT_CONTAINER] = self._collection(data, is_wrapped)
        if collects and is_wrapped:
            self._wrap(plans[helper.FETCH_CONTAINER], data.reads_stdout)
        if collects or self._fetched_in_volumes or any(each["name"] == helper.VOLUME for each in self._mounts):
            self._add_helpers(plans, [each["path"] for each in data.written_files])

    @property
    def _mounts(self) -> list[JsonObject]:
        return self._main.get("volumeMounts") or []

    def _mount(self, path: str, sub_path: str | None = None) -> None:
        mount = {"name": helper.VOLUME, "mountPath": path.rstrip("/")} | ({"subPath": sub_path} if sub_path else {})
        if any(PurePosixPath(each.get("mountPath") or "") == PurePosixPath(path) for each in self._mounts):
            raise NodeError(NodeReason.START_FAILED, f"it consumes {path}, where it has a volume already")
        self._main["volumeMounts"] = [*self._mounts, mount]

    def _manage(self, step: JsonObject) -> None:
        creator = f"{self._attempt.run.uid}/{self._attempt.node}"
        plan = {"resource": step, "creator": creator, "messageBytes": message_limit(self._spec)}
        for name in ("args", "workingDir", "terminationMessagePath", "imagePullPolicy"):
            self._main.pop(name, None)
        self._main |= self._program("resource") | {"env": [*self._main["env"], *_variables(plan)]}
        self._annotations[names.ANNOTATION_REPORT] = names.MAIN_CONTAINER

    def _consumed(self, data: Data) -> list[JsonObject]:
        """Mounts each consumed path, and returns what is to be fetched."""
        wanted = []
        for number, (path, value) in enumerate(data.consumes.items()):
            own = (each.get("mountPath") or "/." for each in self._mounts if each["name"] != helper.VOLUME)
            wants_volume = isinstance(value, dict) and value.get("inVolume")
            if is_in_volume := wants_volume and any(map(PurePosixPath(path).is_relative_to, own)):
                self._fetched_in_volumes.append(path)
            elif value is not None:
                self._mount(path, f"in/{number}")
            for (shown, each), (to, _) in zip(entries(path, value), entries(f"in/{number}", value), strict=True):
                if isinstance(each, list):
                    self._folders.append(to)
                else:
                    source = bare_source(each)
                    self._check_url(source if isinstance(source, str) else source["url"], is_written=False)
                    moved = {"into": helper.MAIN_ROOT + path} if is_in_volume else {}
                    wanted.append({"path": shown, "to": to, "source": each} | moved)
        return wanted

    def _collection(self, data: Data, is_wrapped: bool) -> JsonObject:
        """Gives each written path a volume or a copy, and returns the collector's plan."""
        files = [(each, False) for each in [data.result_from or {}, *data.outputs.values()] if "path" in each]
        files += [(each, True) for each in data.produces.values()]
        # Outer paths go first, so that one volume serves all that is within them.
        for file, may_be_folder in sorted(files, key=lambda each: each[0]["path"].count("/")):
            path, copy = file["path"], bool(file.get("wantsCopy"))
            mounts = [each.get("mountPath") or "/." for each in self._mounts]
            found = route(path, self._spec, mounts, is_wrapped=is_wrapped, may_be_folder=may_be_folder, copy=copy)
            if found.is_copied and not is_wrapped:
                raise NodeError(NodeReason.START_FAILED, unreachable_path(path))
            if found.mount:
                self._folders.append(f"out/{len(self._folders)}")
                self._mount(found.mount, self._folders[-1])
            self._copies += [path] * (found.is_copied and path not in self._copies)
        for each in data.produces.values():
            self._check_url(each.get("to") or "", is_written=True)

        def entry(wanted: JsonObject) -> JsonObject:
            return wanted | ({"copy": self._copies.index(wanted["path"])} if wanted.get("path") in self._copies else {})

        store, attempt = self._settings.store, self._attempt
        folder = store and layout.namespace_url(store.url, self._settings.namespace)
        reads_result = data.result_from or (data.reads_stdout and is_wrapped)
        return {
            "root": helper.MAIN_ROOT,
            "exitCode": f"{helper.EXIT_CODE_FOLDER}/code",
            "wrapped": is_wrapped,
            "result": entry({"format": data.result_format} | (data.result_from or {})) if reads_result else None,
            "outputs": {name: entry(each) for name, each in data.outputs.items()},
            "produces": {name: entry(each) for name, each in data.produces.items()},
            "prefix": folder and f"{folder}/{layout.ARTIFACTS}/{attempt.run.uid}/{attempt.job}",
        }

    def _check_url(self, url: str, *, is_written: bool) -> None:
        store = self._settings.store
        owner = store and layout.namespace_of(store.url, url)
        if owner and (is_written or owner != self._settings.namespace):
            problem = f"{url} is among the objects that dagrun keeps for the namespace {owner}"
            raise NodeError(NodeReason.START_FAILED, f"{problem}; share data under another URL, with to")

    def _wrap(self, fetch_plan: JsonObject, reads_stdout: bool) -> None:
        fetch_plan["wrapper"] = {"stdout": reads_stdout, "copies": self._copies}
        self._main["command"] = [*helper.WRAPPER, *self._main["command"]]
        self._mount(helper.VOLUME_PATH)

    def _add_helpers(self, plans: dict[str, JsonObject], written: list[str]) -> None:
        spec, containers = self._spec, {name: self._helper(name) for name in plans}
        volumes = spec["volumes"] = list(spec.get("volumes") or ())
        if not any(each.get("name") == helper.VOLUME for each in volumes):
            volumes.append({"name": helper.VOLUME, "emptyDir": {}})
        fetcher = containers[helper.FETCH_CONTAINER]
        self._share(fetcher, self._fetched_in_volumes)
        spec["initContainers"] = [fetcher, *(spec.get("initContainers") or ())]
        if collector := containers.get(helper.COLLECT_CONTAINER):
            field = {"fieldPath": f"metadata.annotations['{names.ANNOTATION_EXIT_CODE}']"}
            volumes.append({"name": _EXIT_CODE_VOLUME, "downwardAPI": {"items": [{"path": "code", "fieldRef": field}]}})
            collector["volumeMounts"] += [{"name": _EXIT_CODE_VOLUME, "mountPath": helper.EXIT_CODE_FOLDER}]
            self._share(collector, [each for each in written if each not in self._copies])
            spec["containers"].append(collector)
            self._annotations[names.ANNOTATION_REPORT] = helper.COLLECT_CONTAINER
        self._annotations.setdefault("kubectl.kubernetes.io/default-container", names.MAIN_CONTAINER)
        common = {"volume": helper.VOLUME_PATH, "store": self._store_plan(), "messageBytes": message_limit(spec)}
        for name, container in containers.items():
            container["env"] = [*container.get("env", ()), *_variables(plans[name] | common)]

    def _share(self, container: JsonObject, used: list[str]) -> None:
        """Gives a helper those volumes of the main container that have to do with these paths."""
        paths = [PurePosixPath(each) for each in used]
        shared = [
            mount | {"mountPath": helper.MAIN_ROOT + place}
            for mount in self._mounts
            if (place := mount.get("mountPath") or "/.")
            and any(each.is_relative_to(place) or PurePosixPath(place).is_relative_to(each) for each in paths)
        ]
        container["volumeMounts"] += shared
        if any("subPathExpr" in each for each in shared):
            container["env"] = [*self._main["env"], *container.get("env", ())]

    def _program(self, command: str) -> JsonObject:
        return {"image": self._settings.image, "command": ["python3", "-I", "-m", "dagrun.helper", command]}

    def _helper(self, name: str) -> JsonObject:
        own = self._main.get("securityContext") or {}
        has_user = runs_as(self._spec, "runAsNonRoot") or runs_as(self._spec, "runAsUser") is not None
        limited = (self._main.get("resources") or {}).get("limits") or {}
        container = self._program(name.removeprefix("dagrun-")) | {
            "name": name,
            "envFrom": [{"secretRef": {"name": names.STORE_SECRET, "optional": True}}],
            # It works only while the main container does not. A ResourceQuota may demand limits of every container.
            "resources": {
                "requests": dict.fromkeys(_LIMITS, "0"),
                "limits": {resource: amount for resource, amount in _LIMITS.items() if resource in limited},
            },
            "securityContext": _LOCKED_DOWN
            | {each: own[each] for each in _IDENTITY if each in own}
            | ({} if has_user else _AS_ROOT),
            "volumeMounts": [{"name": helper.VOLUME, "mountPath": helper.VOLUME_PATH}],
        }
        merged: JsonObject = merge(
            {"containers": [container]}, {"containers": [self._overrides.get(name, {"name": name})]}
        )
        return dict(merged["containers"][0])

    def _store_plan(self) -> JsonObject:
        if (store := self._settings.store) is None:
            return {}
        provider = ObjectUrl.parse(store.url).provider
        access = {"endpoint": store.endpoint, "region": store.region, "caBundle": store.ca_bundle}
        files = f"{layout.namespace_url(store.url, self._settings.namespace)}/{layout.FILES}"
        return {"provider": provider, "timeout": store.timeout_seconds, "files": files} | access


def _variables(plan: JsonObject) -> list[JsonObject]:
    variables = helper.plan_variables(plan)
    if stored_size(variables) > _MOST_PLAN_BYTES:
        raise NodeError(NodeReason.INPUT_TOO_LARGE, "the list of what it consumes has more than 1 MB, compressed")
    return variables
