// One run: its heading, one of three views of its nodes, and a side panel for what is selected.

import { Feed } from "../api.js";
import { h } from "../dom.js";
import { ago, bestMatch, elapsed, matches, moment, number } from "../format.js";
import { isNarrow, redraw, redrawNow, remembered } from "../frame.js";
import { isDeleted } from "../freshness.js";
import { foldGraph } from "../graph/folding.js";
import { GraphView } from "../graph/view.js";
import { icon } from "../icons.js";
import { focusContent } from "../keys.js";
import { asksForApproval, countPhases, endedCount, isWork, presentPhases } from "../phases.js";
import { link, selecting } from "../route.js";
import { badge, deletedBadge, empty, notice, phaseFilters, placeholder, progressBar, searchBox } from "../widgets.js";
import { Actions } from "./actions.js";
import { Panel } from "./panel.js";
import { TableView } from "./table.js";
import { TimelineView } from "./timeline.js";

const TABS = { graph: "Graph", timeline: "Timeline", nodes: "Nodes" };

export class RunPage {
  #name;
  #context;
  #actions = null;
  #panel = null;
  #views;
  #unfolded;
  #hadPanel = false;
  // The phases are left out of the arguments: they change all the time, and never the shape.
  #folding = remembered((_names, graph, unfolded) => foldGraph(this.feed.state.nodes.rows, graph, unfolded));
  #counts = remembered(countPhases);
  // A run that is deleted and applied again has the same name and the same nodes, and nothing else of the old one.
  #startOver = remembered((namespace, uid, _origin) => {
    this.#closeParts();
    this.#actions = new Actions({ namespace, run: this.#name }, uid);
    this.#panel = new Panel(this.#actions, this.#context);
    this.#views = { graph: new GraphView(), timeline: new TimelineView(), nodes: new TableView() };
    this.#unfolded = new Set();
  });

  constructor(route, context) {
    this.#name = route.run;
    this.#context = context;
    this.feed = new Feed("run", { namespace: route.namespace, run: route.run });
  }

  title() {
    return [this.#name, isDeleted(this.feed) ? "Deleted" : this.feed.state?.run.phase].filter(Boolean).join(" · ");
  }

  close() {
    this.feed.close();
    this.#closeParts();
  }

  #closeParts() {
    this.#actions?.close();
    this.#panel?.close();
  }

  view(route) {
    const { feed } = this;
    if (!feed.state) return placeholder(feed);
    const { run, origin, nodes, graph } = feed.state;
    this.#startOver(route.namespace, run.uid, origin);
    const { search } = route;
    const tab = Object.hasOwn(TABS, route.view) ? route.view : "graph";
    const counts = this.#counts(nodes.rows);
    const folding = this.#folding(nodes.names, graph, this.#unfolded);
    const inPhase = (node) => !route.phase || (isWork(node) && node.phase === route.phase);
    const shown = nodes.rows.filter((node) => inPhase(node) && matches(node.name, search));
    const scene = { route, feed, folding, search, shown, unfolded: this.#unfolded, toggleFold: this.#toggleFold };
    const openFirst = () => shown.length && (location.hash = selecting(route, { node: bestMatch(shown, search).name }));
    const panel = this.#panel.view(scene, () => {
      location.hash = selecting(route);
      redrawNow();
      focusContent();
    });
    const content = nodes.rows.length ? this.#views[tab].view(scene) : empty("No nodes to show", run.ended && "The run never started.");
    // The focus goes with a panel that closes, as when the reader goes back.
    const closed = this.#hadPanel && !panel;
    this.#hadPanel = Boolean(panel);
    const after = () => closed && document.activeElement === document.body && focusContent();
    const phases = presentPhases(counts);
    if (route.phase && !phases.some(([phase]) => phase === route.phase)) phases.push([route.phase, 0]);
    return [
      heading(feed, counts, this.#actions),
      notices(route, feed),
      h("div.toolbar", null,
        h("nav.tabs", { "aria-label": "Views" }, Object.entries(TABS).map(([view, label]) => {
          const href = link({ ...route, view, phase: view === "graph" ? null : route.phase });
          return h("a", { href, "aria-current": view === tab, "data-shortcut": view[0] }, icon(view), label);
        })),
        phaseFilters(phases, route.phase, (phase) => link({ ...route, phase, view: tab === "graph" ? "nodes" : tab })),
        searchBox(route, "Find a node", openFirst)),
      h("div.stage", { key: run.uid, after },
        h("div.content", { inert: Boolean(panel) && isNarrow() }, content),
        panel),
    ];
  }

  /** To unfold one is to unfold those that are `around` it too. */
  #toggleFold = (id, around) => {
    this.#unfolded = new Set(this.#unfolded);
    if (!this.#unfolded.delete(id)) for (const each of [id, ...around]) this.#unfolded.add(each);
    redraw();
  };
}

function heading(feed, shownCounts, actions) {
  const { run, incomplete } = feed.state;
  const counts = (incomplete && run.counts) || shownCounts;
  const deleted = isDeleted(feed);
  const fact = (label, value, title) => h("div", { title }, h("dt", null, label), h("dd", null, value));
  return h("header.run-head", null,
    h("div.run-title", null,
      h("div", null, h("h1", { title: run.name }, run.name), deleted ? deletedBadge() : badge(run.phase)),
      (run.ended || !feed.missing) && h("p.why", { title: run.why }, run.why.split("\n")[0])),
    h("dl.facts", null,
      counts.total > 0 && fact("Progress", [progressBar(counts), `${number(endedCount(counts))}/${number(counts.total)}`]),
      run.startedAt && fact(run.ended ? "Took" : "Elapsed", elapsed(run.startedAt, run.finishedAt)),
      run.result != null && fact("Result", h("code.run-result", null, run.result), run.result),
      fact("Created", ago(run.createdAt), moment(run.createdAt))),
    h("div.actions", null, actions.forRun(feed)));
}

function notices(route, feed) {
  const { run, nodes, incomplete } = feed.state;
  const asking = run.approvals > 0 ? nodes.rows.filter(asksForApproval) : [];
  const { failure, refusal, reusedFrom } = run;
  const [cause, ...log] = failure?.message.trim().split("\n") ?? [];
  return [
    failure && notice("Failed", h("p", { title: failure.message },
      h("a", { href: selecting(route, { node: failure.node }) }, failure.node),
      ` failed${failure.reason === "Error" ? "" : ` (${failure.reason})`}: ${cause}`, h("code", null, log.at(-1))),
    run.remedy && !run.archived && !isDeleted(feed) && h("p", null, `To fix it, ${run.remedy}.`)),
    asking.length > 0 && notice("Waiting", h("p", null,
      h("a", { href: selecting(route, { node: asking[0].name }) }, asking[0].name), ` ${asking[0].why}`,
      asking.length > 1 && [" (and ", h("a", { href: link({ ...route, view: "nodes", phase: "Waiting" }) }, `${number(asking.length - 1)} more`), ")"])),
    refusal && notice("Failed", h("b", null, "The definition is not accepted"), h("pre", { tabindex: 0 }, refusal)),
    reusedFrom && notice("Running", "This run has the same key as ",
      h("a", { href: link({ namespace: route.namespace, run: reusedFrom }) }, reusedFrom), ", whose nodes are shown here."),
    incomplete && notice("Backoff", `Only some nodes are shown: ${incomplete}`),
  ];
}
