// The namespace's queue: use against each quota, who waits in which order, and who holds the slots and the locks.

import { Feed } from "./api.js";
import { h } from "./dom.js";
import { elapsed, number, percent } from "./format.js";
import { phaseIcon } from "./icons.js";
import { List } from "./list.js";
import { link } from "./route.js";
import { badge, empty, name, placeholder } from "./widgets.js";

const MOST_SHARES = 8;

export class QueuePage {
  #waiters = new List([56, 84], (waiter) => `${waiter.run}/${waiter.nodes[0]}`);
  #residents = new List([56, 84], (resident) => `${resident.run}/${resident.node}`);
  #locks = new List([56, 84], (user) => JSON.stringify([user.lock, user.run, user.node]));

  constructor({ namespace }) {
    this.feed = new Feed("queue", { namespace });
  }

  title() {
    return "Queue";
  }

  close() {
    this.feed.close();
  }

  view({ namespace }) {
    if (!this.feed.state) return placeholder(this.feed);
    const { quotas, waiters, residents, order, shares, locks } = this.feed.state;
    const lead = quotas.length ? order : `Namespace ${namespace} has no DagQuota, so there is no cap.`;
    return h("div.page", null,
      h("div.page-head", null, h("h1", null, "Queue"), h("p.quiet", null, lead)),
      quotas.length > 0 && h("div.quotas", null, quotas.map(quotaCard), shares.length > 0 && sharesCard(shares)),
      h("div.queue", { class: locks.length > 0 && "with-locks" },
        section("Waiting", waiters, this.#waiters, (each) => waiterRow(namespace, each), "No node waits for a slot"),
        section("Holding slots", residents, this.#residents, (each) => residentRow(namespace, each), "No node is resident"),
        locks.length > 0 && section("Locks", locks, this.#locks, (each) => lockRow(namespace, each))));
  }
}

function section(title, items, list, row, nothing) {
  const count = items.reduce((sum, { length = 1 }) => sum + length, 0);
  return h("section.sheet", null,
    h("h2.sheet-title", null, title, h("span.count", null, number(count))),
    items.length ? list.view(title, items, row) : empty(nothing));
}

function quotaCard(quota) {
  return h("section.sheet.quota", { key: quota.name },
    h("h2", null, h("span.quiet", null, "DagQuota"), name(quota.name), quota.suspended && badge("Suspended")),
    quota.problem && h("p.problem", null, `Not valid, so it holds the queue: ${quota.problem}`),
    h("div.caps", null, quota.caps.map((cap) =>
      h("div.cap", { key: cap.name, "data-phase": cap.share >= 1 ? "Queued" : "Running" },
        h("span", null, cap.name),
        h("span", null, h("b", null, cap.used ?? "?"), ` of ${cap.hard}`),
        h("span.gauge", null, h("span", { style: { width: percent(cap.share ?? 0) } }))))));
}

function sharesCard(shares) {
  return h("section.sheet.quota", { key: "shares of the cap" },
    h("h2", null, "Shares"),
    h("div.caps", null, shares.slice(0, MOST_SHARES).map((share) =>
      h("div.cap", { key: share.name, "data-phase": "Running" },
        name(share.name),
        h("b", null, `${Math.round(share.percent)}%`),
        h("span.gauge", null, h("span", { style: { width: percent(Math.min(share.percent / 100, 1)) } }))))));
}

function entry(route, mark, nodes, why, since) {
  return h("a.row.entry", { href: link(route) },
    mark,
    h("span.lines", null,
      h("span.path", null, nodes.length > 0 && h("span.quiet", null, `${route.run} /`), name(nodes.join(", ") || route.run)),
      h("span.why", { title: why }, why)),
    h("span.time", null, elapsed(since)));
}

function waiterRow(namespace, { run, nodes, position, priority, ahead, why, since, length = 1 }) {
  const words = [priority && `priority ${priority}`, ahead, why ?? "waits its turn"].filter(Boolean).join("; ");
  return entry({ namespace, run, node: nodes[0] }, place(position), length > 1 ? [`${nodes[0]} and ${number(length - 1)} more`] : nodes, words, since);
}

function lockRow(namespace, { run, node, position, why, since }) {
  return entry({ namespace, run, node }, position ? place(position) : phaseIcon("Running"), node ? [node] : [], why, since);
}

function place(position) {
  return h("span.place", { "data-phase": "Queued" }, number(position));
}

function residentRow(namespace, { run, node, phase, since, why: message }) {
  const why = message?.split("\n")[0] ?? phase?.toLowerCase() ?? "its pod is stopping";
  return entry({ namespace, run, node }, phaseIcon(phase ?? "Cancelled"), [node], why, since);
}
