"""Builds each node's whole body by merging node over template over defaults. Nodes that are written alike share one."""

from dataclasses import dataclass

from dagrun.api.base import JsonObject
from dagrun.definition.fingerprint import canonical
from dagrun.definition.problems import Path, quote
from dagrun.definition.rules.draft import Draft, Part
from dagrun.definition.rules.layers import NODE_ONLY_FIELDS, Layers, Stack, Use
from dagrun.definition.rules.pods import with_main_first

# A large template under thousands of different nodes is a small spec, but gigabytes once merged.
_MOST_MERGED_BYTES = 50_000_000
# Checking an input once more takes as long as copying this much.
_INPUT_BYTES = 100


@dataclass(frozen=True, slots=True, eq=False)
class Body:
    """Holds a node's fields, merged with its template and the defaults."""

    stack: Stack
    pod: JsonObject
    """The merged pod template, with `main` as its first container."""
    is_fan_out: bool
    lacks_image: bool
    graph_uses: tuple[Use, ...]
    """The expressions that read `result` or name a node, and so depend on the node's place in the graph."""
    first_node: Path

    def path_of(self, use: Use, node: Part) -> Path:
        """Returns the path at which the expression is written for this node, one of those that share the body."""
        length = len(self.first_node)
        return node.path + use.path[length:] if use.path[:length] == self.first_node else use.path


class Bodies:
    """Builds and checks the merged body of each node of a draft, and limits their total size."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._layers = Layers(draft)
        self._known: dict[str, Body] = {}
        self._merged_bytes = 0
        self._params = {name: None for name, _, _ in draft.by_key("params")}
        self._checked_for_params: set[Path] = set()
        self._misplaced: set[Path] = set()
        owner = draft.owner("defaults")
        defaults = draft.part(owner.written.get("defaults"), (*owner.path, "defaults"))
        self._defaults = self._layers.over(Stack(), defaults)
        self._defaults_size = _size(defaults.fields)
        self._templates: dict[str, tuple[Stack, int]] = {}
        for name, (value, path) in {name: (value, path) for name, value, path in draft.by_key("templates")}.items():
            template = draft.part(value, path)
            size = self._defaults_size + _size(template.fields)
            self._count(size, path)
            self._templates[name] = self._layers.over(self._defaults, template), size

    def of(self, node: Part) -> Body:
        key = repr([(name, value) for name, value in node.written.items() if name not in NODE_ONLY_FIELDS])
        body = self._known.get(key)
        if body is None:
            body = self._build(node)
            # A node whose own fields are at fault shares nothing, so that each such node is named.
            if not self._draft.has_problems(node):
                self._known[key] = body
        self._count(_INPUT_BYTES * len(body.graph_uses), node.path)
        return body

    def _count(self, size: int, path: Path) -> None:
        self._merged_bytes += size
        if self._merged_bytes > _MOST_MERGED_BYTES:
            message = "merged with defaults and templates, the nodes up to here are too large"
            self._draft.give_up(path, f"{message}; make those smaller, or use forEach")

    def _build(self, node: Part) -> Body:
        below, size = self._defaults, self._defaults_size
        name = node.fields.get("template")
        is_whole = not node.is_malformed("template") and (name is None or name in self._templates)
        if name in self._templates:
            below, size = self._templates[name]
        elif name is not None and self._draft.is_complete("templates"):
            hint = self._draft.hints.nearest(name, self._templates)
            self._draft.report((*node.path, "template"), f"unknown template {quote(name)}{hint}")
        self._count(size, node.path)
        stack = self._layers.over(below, node)
        self._check_params(stack)
        if is_whole:
            self._check_fit(stack, node)
        pod = with_main_first(stack.pod)
        may_have_image = self._draft.is_partial or not is_whole or stack.doubts & {"image", "podTemplate"}
        uses = stack.uses.values()
        return Body(
            stack=stack,
            pod=pod,
            is_fan_out="forEach" in stack.fields,
            lacks_image=not (pod["spec"]["containers"][0].get("image") or may_have_image),
            graph_uses=tuple(use for use in uses if use.expression.named_nodes or "result" in use.expression.variables),
            first_node=node.path,
        )

    def _check_params(self, stack: Stack) -> None:
        for use in stack.uses.values():
            if use.path not in self._checked_for_params and self._draft.is_complete("params"):
                self._checked_for_params.add(use.path)
                for name in sorted(name for name in use.expression.required_params if name not in self._params):
                    hint = self._draft.hints.nearest(name, self._params)
                    self._draft.report(use.path, f"unknown param {quote(name)}{hint}")

    def _check_fit(self, stack: Stack, node: Part) -> None:
        """Reports the fields and variables that mean nothing without another, such as `item` without `forEach`."""
        has_items = "forEach" in stack.fields or "forEach" in stack.doubts
        for place, use in stack.uses.items():
            read = use.expression.variables & {"item", "index"}
            if read and place == ("forEach",):
                self._draft.report(use.path, f"forEach makes the items, so it cannot read {min(read)}")
            elif read and not has_items and use.path not in self._misplaced:
                self._misplaced.add(use.path)
                self._draft.report(use.path, f"reads {min(read)}, but {node_label(node)} has no forEach")
        if "maxParallel" in node.fields and not has_items:
            self._draft.report((*node.path, "maxParallel"), "needs forEach; spec.maxParallel caps the whole run")
        if "interpreter" in node.fields and "script" not in stack.fields and "script" not in stack.doubts:
            self._draft.report((*node.path, "interpreter"), "needs a script")


def node_label(node: Part) -> str:
    name = node.fields.get("name")
    return f"nodes[{node.path[-1]}]" if name is None else f"node {quote(name)}"


def _size(fields: JsonObject) -> int:
    """Estimates the bytes that each node which inherits these fields must copy. A script is shared, and not counted."""
    return len(canonical(fields | {"script": None})) + _INPUT_BYTES * len(fields.get("inputs", ()))
