// Which cards stand for a run's nodes. A fan-out or a sub-graph is one card, and a large wave is a few: one for each family of names.
// A card has `id`, `title`, `wave`, `sources` (ids), and `node`, `members` (names) or, for a fan-out or a sub-graph, both.
// The waves within an unfolded sub-graph are fractions of its own.

import { containerOf } from "../phases.js";

const LARGEST_WAVE = 12;
const SMALLEST_FAMILY = 3;
export const MOST_UNFOLDED = 300;

export const nodeId = (name) => `node ${name}`;

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** `align_ID0042` and `align_ID0043` are of the family `align`. */
function family({ name, within }) {
  const own = within == null ? name : name.slice(within.length + 1);
  return own.replace(/([-_. []+(id)?)?\d+\]?$/i, "").replace(/\d+/g, "#") || "#";
}

/** `[id, title, nodes]` for each fold of one wave. */
function foldsOf(wave, nodes) {
  if (nodes.length <= LARGEST_WAVE) return [];
  const families = [...groupBy(nodes.filter((node) => !node.items), family)]
    .filter(([, members]) => members.length >= SMALLEST_FAMILY)
    .sort(([, one], [, other]) => other.length - one.length)
    .slice(0, LARGEST_WAVE - 1);
  const taken = new Set(families.flatMap(([, members]) => members));
  const rest = nodes.filter((node) => !taken.has(node));
  const folds = families.map(([title, members]) => [`${wave}:${title}`, title, members]);
  if (folds.length + rest.length <= LARGEST_WAVE) return folds;
  return [...folds, [`${wave}`, folds.length ? `Rest of wave ${wave}` : `Wave ${wave}`, rest]];
}

/**
 * `folds` has every card that can be unfolded, whether it is or not, each with the `size` that it unfolds to.
 * `cardOf` has the card that shows each node.
 */
export function foldGraph(nodes, graph, unfolded) {
  const vertices = new Map(graph.map((each) => [each.name, each]));
  const parts = groupBy(nodes, containerOf);
  const [cards, folds, cardOf] = [[], new Map(), new Map()];
  const withContents = (members) => members.flatMap(({ name }) => [name, ...(folds.get(nodeId(name))?.members ?? [])]);
  for (const { name, wave } of nodes.filter((node) => parts.has(node.name)).sort((one, other) => other.name.length - one.name.length)) {
    const own = parts.get(name);
    folds.set(nodeId(name), { id: nodeId(name), title: name, wave, node: name, members: withContents(own), size: own.length });
  }

  // Each of these returns the cards at which edges arrive, and those from which they leave.
  function place(card, wave) {
    const placed = { ...card, wave, sources: new Set() };
    cards.push(placed);
    for (const name of [card.node, ...(card.members ?? [])]) cardOf.set(name, placed);
    return { first: [placed], last: [placed] };
  }

  function showNode({ name, items }, wave, span) {
    const fold = folds.get(nodeId(name));
    if (!fold || !unfolded.has(fold.id)) return place(fold ?? { id: nodeId(name), title: name, node: name }, wave);
    const shown = items ? parts.get(name).map((item) => showNode(item, wave, span)) : [showGraph(name, wave, span)];
    cardOf.set(name, shown[0].first[0]);
    return { first: shown.flatMap((each) => each.first), last: shown.flatMap((each) => each.last) };
  }

  function showGraph(owner, start, span) {
    const members = parts.get(owner) ?? [];
    const waves = groupBy(members, (node) => (owner == null ? node.wave : vertices.get(node.name)?.wave ?? 0));
    const step = owner == null ? 1 : span / (Math.max(...waves.keys()) + 1);
    const shown = new Map();
    for (const [wave, peers] of waves) {
      for (const [key, title, folded] of foldsOf(wave, peers)) {
        const id = owner == null ? key : `${owner}/${key}`;
        folds.set(id, { id, title, wave: peers[0].wave, members: withContents(folded), size: folded.length });
        const card = !unfolded.has(id) && place(folds.get(id), start + wave * step);
        if (card) for (const { name } of folded) shown.set(name, card);
      }
      for (const node of peers) if (!shown.has(node.name)) shown.set(node.name, showNode(node, start + wave * step, step));
    }
    const [first, last] = [new Set(shown.values()), new Set(shown.values())];
    for (const [name, target] of shown) {
      for (const source of new Set((vertices.get(name)?.dependsOn ?? []).map((each) => shown.get(each)).filter(Boolean))) {
        for (const card of target.first) for (const { id } of source.last) card.sources.add(id);
        first.delete(target);
        last.delete(source);
      }
    }
    return { first: [...first].flatMap((each) => each.first), last: [...last].flatMap((each) => each.last) };
  }

  showGraph(undefined, 0, 1);
  cardOf.delete(undefined);
  return { cards, folds, cardOf };
}
