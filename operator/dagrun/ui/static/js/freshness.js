// How far the page can be believed. It is live only if the cluster answers and an operator is known to be at work.

import { h } from "./dom.js";
import { ago, moment } from "./format.js";
import { notice } from "./widgets.js";

/** The run that the feed has shown is gone, or only a finalizer keeps it. */
export const isDeleted = (feed) => Boolean(feed.state?.run && (feed.missing || feed.state.run.deleting));

/**
 * Gives the `label`, `tone` and `title` of the indicator, and a `warning` to put above the page. Where the state is not
 * current, `staleSince` is the last time at which it was, or `true` if that is when the page learnt of it.
 */
export function freshness(feed) {
  const operator = feed.state?.operator;
  if (isDeleted(feed)) {
    const rest = feed.missing ? "This is its last known state." : "A finalizer still keeps its last state.";
    const warning = notice("Cancelled", h("b", null, "This run was deleted. "), rest);
    return { label: "Not live", tone: "Cancelled", warning, staleSince: true };
  }
  if (feed.trouble) {
    const warning = feed.state && notice("Backoff", h("b", null, "Showing the last known state: "), feed.trouble);
    return { label: "Not live", tone: "Failed", warning, staleSince: true };
  }
  if (!feed.state) return { label: "Connecting", tone: "Pending" };
  if (feed.state.archived || feed.state.run?.archived) {
    return { label: "Archive", tone: "Pending", title: "Read from the DagStore", staleSince: feed.state.run?.finishedAt };
  }
  if (operator?.state === "Absent") {
    const { since, cause, inPart, unseen } = operator;
    const [lead, when] = [`No operator is at work${inPart ? " on some runs" : ""}`, `${moment(since)} (${ago(since)})`];
    const warning = unseen
      ? notice("Backoff", h("b", null, `${lead}: `), `${cause}, created at ${when}.`)
      : notice("Backoff", h("b", null, `${lead}, since ${when}: `), `${cause}. This is the last recorded state.`);
    return { label: "No operator", tone: "Backoff", warning, staleSince: !inPart && since };
  }
  if (operator?.state === "Unknown") {
    return { label: "Operator unknown", tone: "Pending", title: `Whether an operator is at work is not known: ${operator.cause}` };
  }
  return { label: "Live", tone: "Succeeded" };
}
