"""Refuses a new run that is certain to fail because an image holds a placeholder, as in `app:{{params.tag}}`.

Earlier releases accepted such a run, so this is no part of `resolve`, and a stored run still opens. Where the node may
be skipped or may fail, the run can succeed, and the placeholder only gets a warning.
"""

from collections.abc import Iterator

from dagrun.definition.problems import Problem, quote
from dagrun.definition.rules.draft import SPEC, Draft
from dagrun.definition.rules.graphs import GraphDraft
from dagrun.definition.rules.placeholders import placeholder_in_name
from dagrun.definition.warnings.layout import Layout, inherited


def image_problems(draft: Draft, graph: GraphDraft) -> Iterator[Problem]:
    """Yields the image of each node that has to run and cannot start, for a draft that is otherwise valid."""
    bodies = graph.bodies
    images = {name: body.pod["spec"]["containers"][0].get("image", "") for name, body in bodies.items()}
    if not any(map(placeholder_in_name, set(images.values()))):
        return
    needed = {name for name in graph.unavoidable() if not bodies[name].stack.computed}
    layout = Layout(draft.spec, draft.template, SPEC)
    for name, stack in zip(bodies, layout.stacks(), strict=False):
        found = placeholder_in_name(images[name])
        if found and name in needed and not bodies[name].stack.fields.get("allowFailure"):
            image = inherited(stack, "image")
            path = image.path if image and image.value == images[name] else stack[0].path
            advice = "write the whole name, or ${{ params.NAME }}"
            message = f"{quote(found)} is not expanded, so the pod cannot start; {advice}"
            yield layout.seen_from_run(Problem(path, message))
