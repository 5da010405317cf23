// The namespace's runs, or those in its archive, the newest first.

import { Feed } from "./api.js";
import { h } from "./dom.js";
import { ago, bestMatch, elapsed, matches, moment, number } from "./format.js";
import { List } from "./list.js";
import { endedCount } from "./phases.js";
import { link } from "./route.js";
import { badge, deletedBadge, empty, name, phaseFilters, placeholder, progressBar, searchBox } from "./widgets.js";

const RUN_PHASES = ["Waiting", "Running", "Suspended", "Pending", "Failed", "Cancelled", "Succeeded"];
const PERIODS = [["1", "1 day"], ["7", "7 days"], ["30", "30 days"], ["0", "All"]];
const DEFAULT_DAYS = "7";
// By namespace. They outlive the page, so that going back finds the list where it was.
const lists = new Map();

export class RunsPage {
  #list;
  #archived;

  constructor({ namespace, page, days = DEFAULT_DAYS }) {
    this.#archived = page === "archive";
    const key = `${namespace} ${this.#archived}`;
    if (!lists.has(key)) lists.set(key, new List([52, 88]));
    this.#list = lists.get(key);
    this.feed = this.#archived ? new Feed("archive", { namespace, days }) : new Feed("runs", { namespace });
  }

  title() {
    return this.#archived ? "Archive" : "Runs";
  }

  close() {
    this.feed.close();
  }

  view(route) {
    const { namespace, phase, search } = route;
    if (!this.feed.state) return placeholder(this.feed);
    const all = this.feed.state.runs.rows;
    const toArchive = this.feed.state.hasArchive && h("a.chip", { href: link({ namespace, page: "archive" }) }, "Archive");
    if (!all.length && !this.#archived) {
      return empty(`No runs in namespace ${namespace}`, "Start one with ",
        h("code", null, `dagrun submit FILE -n ${namespace}`), ", or choose another namespace above. ", toArchive);
    }
    const shown = all.filter((run) => (!phase || isIn(run, phase)) && matches(run.name, search));
    const counts = RUN_PHASES.map((each) => [each, all.filter((run) => isIn(run, each)).length]);
    const openFirst = () => shown.length && (location.hash = link({ namespace, run: bestMatch(shown, search).name }));
    return h("div.page", null,
      h("div.page-head", null,
        h("h1", null, this.title()),
        this.#archived ? periods(route) : toArchive,
        phaseFilters(counts.filter(([each, count]) => count || each === phase), phase, (each) => link({ ...route, phase: each })),
        searchBox(route, "Find a run", openFirst)),
      h("div.sheet.runs", null,
        h("div.row.heading", null, ["Run", "Phase", "Progress", "Status", "Duration", "Created"].map((each) => h("span", null, each))),
        shown.length ? this.#list.view("Runs", shown, (run) => row(namespace, run)) : empty("No run matches")));
  }
}

function periods(route) {
  return h("nav.filters", { "aria-label": "Created within" }, PERIODS.map(([days, label]) =>
    h("a.chip", { key: days, href: link({ ...route, days }), "aria-current": days === (route.days ?? DEFAULT_DAYS) }, label)));
}

/** A deleted run that a finalizer keeps is in no phase's filter. One that awaits an approval is in Waiting too. */
const isIn = (run, phase) => !run.deleting && (run.phase === phase || (phase === "Waiting" && run.approvals > 0));

function row(namespace, run) {
  const { counts, unattendedSince, why } = run;
  const took = run.deleting && !run.ended ? "" : elapsed(run.startedAt, run.finishedAt ?? unattendedSince);
  return h("a.row", { href: link({ namespace, run: run.name }), class: unattendedSince && "stale" },
    name(run.name),
    h("span", null, run.deleting ? deletedBadge() : isIn(run, "Waiting") ? badge("Waiting", "Approval") : badge(run.phase)),
    h("span.measure", null, counts?.total > 0 && [progressBar(counts), `${number(endedCount(counts))}/${number(counts.total)}`]),
    h("span.why", { title: why }, why),
    h("span.time", null, took),
    h("span.time", { title: moment(run.createdAt) }, ago(run.createdAt)));
}
