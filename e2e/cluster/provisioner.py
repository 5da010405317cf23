"""Provisions volumes: each claim gets a directory of its own under the cluster's state, until it is deleted.

Any user can write to a volume of the default class, as on kind. A volume of the class `disk` behaves like a new cloud
disk: only root can write to it, unless the pod has an fsGroup, which the kubelet then applies.
"""

import asyncio
import shutil
from pathlib import Path

from e2e.cluster.client import Client, connect

DEFAULT_CLASS = "standard"
DISK_CLASS = "disk"

# A local volume must name its nodes. No node has this label, so all of them qualify.
_ANY_NODE = {"matchExpressions": [{"key": "e2e.dagrun.dev/no-disks", "operator": "DoesNotExist"}]}


def make_volume_source(storage_class: str, directory: Path) -> dict:
    """Makes the directory, and returns the fields of a PersistentVolume that point at it."""
    directory.mkdir(parents=True, exist_ok=True)
    if storage_class == DISK_CLASS:
        directory.chmod(0o755)
        # The kubelet applies fsGroup to a local volume, and never to a hostPath.
        return {"local": {"path": str(directory)}, "nodeAffinity": {"required": {"nodeSelectorTerms": [_ANY_NODE]}}}
    directory.chmod(0o777)
    return {"hostPath": {"path": str(directory)}}


async def provide(client: Client, claim: dict, directory: Path) -> None:
    storage_class = claim["spec"]["storageClassName"]
    volume = {
        "storageClassName": storage_class,
        "accessModes": claim["spec"]["accessModes"],
        "capacity": claim["spec"]["resources"]["requests"],
        "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
        **make_volume_source(storage_class, directory),
    }
    await client.write("POST", "/api/v1/persistentvolumes", {"metadata": {"name": directory.name}, "spec": volume})


async def main() -> None:
    async with connect() as client:
        default = {"name": DEFAULT_CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
        for metadata in (default, {"name": DISK_CLASS}):
            storage_class = {"metadata": metadata, "provisioner": "e2e.dagrun.dev/directory"}
            await client.write("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class)
        async for change, claim in client.watch("/api/v1/persistentvolumeclaims"):
            if claim["spec"].get("storageClassName") not in (DEFAULT_CLASS, DISK_CLASS):
                continue
            directory = Path.cwd() / "volumes" / f"pvc-{claim['metadata']['uid']}"
            if change == "DELETED":
                await client.write("DELETE", f"/api/v1/persistentvolumes/{directory.name}", {})
                shutil.rmtree(directory, ignore_errors=True)
            elif not claim["spec"].get("volumeName"):
                await provide(client, claim, directory)


if __name__ == "__main__":
    asyncio.run(main())
