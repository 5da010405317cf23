// Where the time went: a bar for each node, in stages, and the critical path through them.

import { h } from "../dom.js";
import { counted, now, percent, span } from "../format.js";
import { isNarrow, redraw } from "../frame.js";
import { phaseIcon } from "../icons.js";
import { List } from "../list.js";
import { isWork } from "../phases.js";
import { selecting } from "../route.js";
import { empty, name } from "../widgets.js";
import { STAGES, breakdown, stagesOf, stagesUntil } from "./stages.js";
import { explanation, timeSpent } from "./words.js";

const STEPS = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];
const MOST_TICKS = 7;
const MOST_NARROW_TICKS = 3;
const ALWAYS_LISTED = ["dependencies", "queued", "starting", "running"];
// Shorter than this, a wait is only the operator's reaction.
const SHORTEST_HOLD = 0.5;

export class TimelineView {
  #list = new List([32, 64]);
  #onlyCritical = false;

  view({ route, feed, shown }) {
    const { start, critical, criticalStages } = feed.state;
    const end = feed.state.end ?? now();
    const length = Math.max(end - start, 1);
    const onPath = new Set(critical);
    const rows = shown
      .filter((node) => isWork(node) && (!this.#onlyCritical || onPath.has(node.name)))
      .sort((one, other) => one.wave - other.wave);
    const mostTicks = isNarrow() ? MOST_NARROW_TICKS : MOST_TICKS;
    const step = STEPS.find((each) => length / each <= mostTicks) ?? Math.ceil(length / mostTicks / 86400) * 86400;
    const ticks = Array.from({ length: Math.floor((length * 0.96) / step) + 1 }, (_, index) => index * step);
    const toggle = () => {
      this.#onlyCritical = !this.#onlyCritical;
      redraw();
    };
    const row = (node) =>
      h("a.row", {
        href: selecting(route, { node: node.name }), class: onPath.has(node.name) && "critical",
        "aria-current": node.name === route.node, "data-node": node.name,
      },
      h("span.label", null, phaseIcon(node.phase), name(node.name), onPath.has(node.name) && pathMark()),
      track(node, start, length),
      h("span.why", { title: node.why }, node.why ? explanation(node) : timeSpent(node)));
    return h("div.timeline", { style: { "--tick": percent(step / length) } },
      h("section.path-summary", null,
        h("div", null,
          h("h2", null, pathMark(), "Critical path", h("span.count", null, counted(critical.length, "node"))),
          h("button.chip", { "aria-pressed": this.#onlyCritical, onclick: toggle }, "Show only these")),
        breakdown(stagesUntil(criticalStages, end), ALWAYS_LISTED)),
      h("div.row.heading", null,
        h("span", null, "Node"),
        h("span.axis", null, ticks.map((tick) => h("span", { style: { left: percent(tick / length) } }, span(tick)))),
        h("span")),
      rows.length ? this.#list.view("Timeline", rows, row, route.node) : empty("No node matches"));
  }
}

function pathMark() {
  return h("i.path-mark", { role: "img", "aria-label": "on the critical path" });
}

function track(node, start, length) {
  const stages = stagesOf(node)
    .filter(({ stage, from, to }) => stage !== "held" || to - from > SHORTEST_HOLD)
    .map((each) => ({ ...each, label: `${STAGES[each.stage]}: ${span(each.to - each.from)}` }));
  return h("span.track", { role: "img", "aria-label": stages.map(({ label }) => label).join(", ") },
    stages.map(({ stage, outcome, from, to, label }) => h("span", {
      "data-stage": stage, "data-phase": outcome, title: label,
      style: { left: percent((from - start) / length), width: percent((to - from) / length) },
    })));
}
