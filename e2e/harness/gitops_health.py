"""An object's health as the two GitOps tools judge it."""

import yaml
from lupa.lua51 import LuaRuntime

from e2e.cluster.tools import CHECKOUT


def kstatus(resource: dict) -> str:
    """The rules that kstatus, and so Flux, documents for a kind that it does not know."""
    metadata, status = resource["metadata"], resource.get("status", {})
    if "deletionTimestamp" in metadata:
        return "Terminating"
    if status.get("observedGeneration", metadata["generation"]) != metadata["generation"]:
        return "InProgress"
    conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
    for name, holds in conditions.items():
        if holds == "True" and name in ("Reconciling", "Stalled"):
            return "InProgress" if name == "Reconciling" else "Failed"
    return "Current" if conditions.get("Ready", "True") == "True" else "InProgress"


def argo_cd(resource: dict) -> str:
    """Runs the shipped check as Argo CD does: in Lua 5.1, without the string library."""
    checks = yaml.safe_load((CHECKOUT / "deploy" / "argocd" / "health.yaml").read_text())["data"]
    lua = LuaRuntime()
    lua.execute("string = nil")
    lua.globals().obj = lua.table_from(resource, recursive=True)
    return lua.execute(checks[f"resource.customizations.health.dagrun.dev_{resource['kind']}"])["status"]
