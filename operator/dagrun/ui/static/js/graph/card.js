// What a card of the graph says: above all, why its node is not running.

import { h } from "../dom.js";
import { number } from "../format.js";
import { phaseIcon } from "../icons.js";
import { countPhases, endedCount, hasEnded, isWork, mostUrgent } from "../phases.js";
import { explanation, timeSpent } from "../run/words.js";
import { name, progressBar, shortName } from "../widgets.js";
import { groupBy } from "./folding.js";

const NAMED_SOURCES = 3;

/** For each card: its `phase`, the `speaker` (of many nodes, the one that most needs a look), `why`, and `counts`. */
export function summarize({ cards, cardOf }, graph, { byName }) {
  const dependencies = new Map(graph.map((each) => [each.name, each.dependsOn]));

  // In terms of cards, since three names out of a fold of hundreds say little.
  function awaited(waiters) {
    const names = [...new Set(waiters.flatMap((each) => dependencies.get(each.name) ?? []))];
    const open = names.filter((each) => byName.has(each) && !hasEnded(byName.get(each)));
    const parts = [...groupBy(open, (each) => cardOf.get(each))].map(([source, members]) =>
      source.node == null && members.length > 1 ? `${number(members.length)} of ${shortName(source.title)}` : shortName(members[0]));
    const more = parts.length - NAMED_SOURCES;
    return parts.slice(0, NAMED_SOURCES).join(", ") + (more > 0 ? ` and ${number(more)} more` : "");
  }

  function summary(card) {
    const own = byName.get(card.node);
    if (!card.members) {
      return { phase: own.phase, speaker: own, why: own.cause === "Dependency" ? `waits for ${awaited([own])}` : explanation(own) };
    }
    const members = card.members.map((each) => byName.get(each)).filter(isWork);
    const speaker = mostUrgent(members);
    const counts = countPhases(members);
    const why = speaker.cause === "Dependency"
      ? `waiting for ${awaited(members.filter((each) => each.cause === "Dependency"))}`
      : foldWhy(speaker, counts);
    return { phase: own?.phase ?? speaker.phase, speaker, why, counts };
  }

  return new Map(cards.map((card) => [card, summary(card)]));
}

function foldWhy(speaker, counts) {
  const alike = counts[speaker.phase.toLowerCase()];
  const lead = `${alike === counts.total ? "all " : ""}${number(alike)} ${speaker.phase.toLowerCase()}`;
  if (speaker.why) return `${lead}${alike > 1 ? ", the first" : ""}: ${speaker.why}`;
  const others = ["starting", "queued", "pending"].filter((phase) => counts[phase]);
  return [lead, ...others.map((phase) => `${number(counts[phase])} ${phase}`)].join(", ");
}

export function cardContent(card, { phase, speaker, why, counts }) {
  const aside = counts ? `${number(endedCount(counts))}/${number(counts.total)}` : timeSpent(speaker);
  return [
    h("span.card-head", null, phaseIcon(phase), name(shortName(card.title), card.title), h("span.time", null, aside)),
    counts && progressBar(counts),
    h("span.why", { title: why }, why.replace("; ", ";\n")),
  ];
}
