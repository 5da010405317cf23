// What is said of a node wherever it is shown. The reasons themselves come from the server, as in `dagrun get`.

import { elapsed } from "../format.js";
import { hasEnded } from "../phases.js";

/** Never empty. */
export function explanation(node) {
  if (node.why) return node.why;
  if (node.items === 0) return "succeeded with no items";
  return node.phase.toLowerCase() + (node.attempt > 1 ? ` on attempt ${node.attempt}` : "");
}

/** How long it ran, or has been running, starting or queued. */
export function timeSpent(node) {
  if (node.cached) return "cached";
  if (hasEnded(node)) return node.finishedAt ? elapsed(node.startedAt, node.finishedAt) : "";
  return elapsed({ Running: node.startedAt, Waiting: node.startedAt, Starting: node.admittedAt, Queued: node.queuedAt }[node.phase]);
}
