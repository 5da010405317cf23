"""Lists the kinds of object that dagrun uses, and builds their API paths."""

from dataclasses import dataclass
from urllib.parse import quote

from dagrun.api.names import API_VERSION, CLUSTER_PREFIX


@dataclass(frozen=True, slots=True)
class Kind:
    api_version: str
    name: str
    plural: str

    def path(self, namespace: str | None, name: str | None = None, subresource: str | None = None) -> str:
        """Returns the API path of an object or a collection.

        No namespace means all namespaces, or a cluster-wide object.
        """
        parts = ["apis" if "/" in self.api_version else "api", self.api_version]
        if namespace is not None:
            parts += ["namespaces", quote(namespace, safe="")]
        parts.append(self.plural)
        parts += [quote(part, safe="") for part in (name, subresource) if part is not None]
        return "/" + "/".join(parts)


RUN = Kind(API_VERSION, "DagRun", "dagruns")
QUOTA = Kind(API_VERSION, "DagQuota", "dagquotas")
TEMPLATE = Kind(API_VERSION, "DagTemplate", "dagtemplates")
CLUSTER_TEMPLATE = Kind(API_VERSION, "ClusterDagTemplate", "clusterdagtemplates")
CRON = Kind(API_VERSION, "CronDagRun", "crondagruns")
JOB = Kind("batch/v1", "Job", "jobs")
POD = Kind("v1", "Pod", "pods")
EVENT = Kind("v1", "Event", "events")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")


def template_named(name: str, namespace: str) -> tuple[Kind, str | None, str]:
    """Returns the kind, namespace and name of the template that a `from` refers to."""
    if name.startswith(CLUSTER_PREFIX):
        return CLUSTER_TEMPLATE, None, name.removeprefix(CLUSTER_PREFIX)
    return TEMPLATE, namespace, name
