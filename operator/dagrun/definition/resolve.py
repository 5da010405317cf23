"""Resolves a spec into a Definition, or reports every problem that it has.

Whatever the input, nothing here raises anything but InvalidDefinitionError, or changes what it was given.
"""

from functools import cache

from dagrun.api.base import JsonObject, parse_duration
from dagrun.api.node import Trigger
from dagrun.api.spec import FailurePolicy, KeepJobs, OnChange, Workspace
from dagrun.definition import graph
from dagrun.definition.cel.expressions import Expression
from dagrun.definition.fingerprint import Digests, body_identity, fingerprint, group_hash, node_identity, sha256
from dagrun.definition.model import (
    DEFAULT_RETENTION,
    DEFAULT_START_TIMEOUT,
    CleanUp,
    Definition,
    NodeDefinition,
    Retries,
    Source,
    Work,
)
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.rules.bodies import Body
from dagrun.definition.rules.draft import Draft, read_run
from dagrun.definition.rules.examine import examine
from dagrun.definition.rules.layers import Stack
from dagrun.definition.rules.structure import Structure


def resolve(spec: JsonObject, template: JsonObject | None = None) -> Definition:
    """Returns the spec's Definition, or raises InvalidDefinitionError with every problem.

    `template` is the spec of the DagTemplate that `from` names.
    """
    draft = read_run(spec, template)
    structure, bodies, groups = examine(draft)
    if problems := draft.problems():
        raise InvalidDefinitionError(problems)
    return _assemble(draft, structure, bodies, groups)


def _assemble(draft: Draft, structure: Structure, bodies: dict[str, Body], groups: list[tuple[str, ...]]) -> Definition:
    params = {name: value for name, value, _ in draft.by_key("params")}
    workspace = Workspace.model_validate(draft.get("workspace")) if draft.get("workspace") else None
    workspace_fields = workspace.dump() if workspace else None
    failure_policy = FailurePolicy(draft.get("failurePolicy") or FailurePolicy.CONTINUE_INDEPENDENT)
    group_of = {name: each for each in zip(groups, map(group_hash, groups), strict=True) for name in each[0]}
    waves = graph.waves(structure.edges)
    digests = Digests(params, workspace_fields)
    hash_script = cache(sha256)

    @cache
    def shared(body: Body) -> tuple[str, frozenset[str] | None, JsonObject]:
        script = body.stack.fields.get("script")
        identity = body_identity(body.pod, None if script is None else hash_script(script), body.stack.fields)
        return sha256(identity), _params_read(body.stack), _settings(body.stack, body.pod)

    nodes, identities = {}, {}
    for index, (name, depends_on) in enumerate(structure.edges.items()):
        body_hash, params_read, settings = shared(bodies[name])
        group, members_hash = group_of.get(name, ((), None))
        identities[name] = node_identity(body_hash, depends_on, members_hash)
        digest = digests.of(identities[name], params_read)
        nodes[name] = NodeDefinition(name, index, waves[name], depends_on, group, digest=digest, **settings)
    retention = draft.get("retention")
    return Definition(
        source=Source(draft.spec, draft.template),
        fingerprint=fingerprint(identities, params, workspace_fields, failure_policy),
        nodes=nodes,
        params=params,
        workspace=workspace,
        max_parallel=draft.get("maxParallel"),
        timeout=_seconds(draft.get("timeout")),
        failure_policy=failure_policy,
        on_change=OnChange(draft.get("onChange") or OnChange.REJECT),
        key=draft.get("key"),
        clean_up=CleanUp(
            retention=DEFAULT_RETENTION if retention is None else parse_duration(retention),
            keep_jobs=KeepJobs(draft.get("keepJobs") or KeepJobs.ALL),
            delete_after=_seconds(draft.get("deleteAfter")),
        ),
    )


def _params_read(stack: Stack) -> frozenset[str] | None:
    params = [use.expression.params for use in stack.uses.values()]
    return None if None in params else frozenset(name for names in params for name in names or ())


def _seconds(duration: int | str | None) -> float | None:
    return None if duration is None else parse_duration(duration)


def _settings(stack: Stack, pod: JsonObject) -> JsonObject:
    """Returns the fields of a NodeDefinition that do not depend on its place in the graph."""
    fields = stack.fields

    def expression(name: str) -> Expression | None:
        use = stack.uses.get((name,))
        return None if use is None else use.expression

    script = fields.get("script")
    interpreter = tuple(fields["interpreter"]) if script is not None and "interpreter" in fields else None
    return {
        "trigger": Trigger(fields.get("trigger", Trigger.ALL_SUCCEEDED)),
        "condition": expression("condition"),
        "for_each": expression("forEach"),
        "inputs": {place[1]: use.expression for place, use in sorted(stack.uses.items()) if place[0] == "inputs"},
        "work": Work(pod, script, interpreter),
        "allow_failure": fields.get("allowFailure", False),
        "max_parallel": fields.get("maxParallel") if "forEach" in fields else None,
        "timeout": _seconds(fields.get("timeout")),
        "start_timeout": _seconds(fields.get("startTimeout")) or DEFAULT_START_TIMEOUT,
        "retries": _retries(fields.get("retries", 0), fields.get("retryPolicy", {})),
    }


def _retries(limit: int, policy: JsonObject) -> Retries:
    codes = policy.get("exitCodes")
    given: JsonObject = {
        "delay": _seconds(policy.get("delay")),
        "factor": policy.get("factor") and float(policy["factor"]),
        "max_delay": _seconds(policy.get("maxDelay")),
        "exit_codes": None if codes is None else frozenset(codes),
        "disruptions": policy.get("disruptions"),
    }
    return Retries(limit, **{name: value for name, value in given.items() if value is not None})
