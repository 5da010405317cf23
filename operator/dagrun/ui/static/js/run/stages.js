// The stages of a node's time, or of a whole run's. The server says when each began, in timeline.py.

import { h } from "../dom.js";
import { now, span } from "../format.js";
import { hasEnded } from "../phases.js";

export const STAGES = {
  dependencies: "Waiting for dependencies",
  queued: "Queued",
  starting: "Starting",
  running: "Running",
  backoff: "Between attempts",
  unrecorded: "Attempts without times",
  held: "Other waits",
};
export const SHORTEST_SHOWN = 0.05;

/** `{stage, outcome, from, to}` for each of these marks. A stage lasts until the next, and the last until `end`. */
export function stagesUntil(marks, end) {
  return marks
    .map(([from, stage, outcome], index) => ({ stage, outcome, from, to: Math.min(marks[index + 1]?.[0] ?? end, end) }))
    .filter(({ from, to }) => to > from);
}

/** The stages of all the node's attempts, from the run's start. */
export function stagesOf(node) {
  return stagesUntil(node.stages, hasEnded(node) ? (node.finishedAt ?? 0) : now());
}

/** A bar of how these stages share their time, and the sum of each. `listed` stages are named even if absent. */
export function breakdown(stages, listed = []) {
  const sums = Object.keys(STAGES).map((stage) =>
    [stage, stages.filter((each) => each.stage === stage).reduce((sum, { from, to }) => sum + to - from, 0)]);
  const spent = sums.filter(([, seconds]) => seconds >= SHORTEST_SHOWN);
  return h("div.breakdown", null,
    h("div.shares", { "aria-hidden": true }, spent.map(([stage, seconds]) =>
      h("span", { key: stage, "data-stage": stage, style: { "flex-grow": seconds * 1000 } }))),
    h("ul.legend", null, sums.filter(([stage, seconds]) => seconds >= SHORTEST_SHOWN || listed.includes(stage)).map(([stage, seconds]) =>
      h("li", { key: stage }, h("i", { "data-stage": stage }), STAGES[stage], seconds >= SHORTEST_SHOWN && h("b", null, rounded(seconds))))));
}

// To the nearest, since sums that were all cut short would add up to less than the whole.
function rounded(seconds) {
  return seconds < 59.95 ? `${Math.round(seconds * 10) / 10}s` : span(Math.round(seconds));
}
