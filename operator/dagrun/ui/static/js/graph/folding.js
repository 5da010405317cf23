// Which cards stand for a run's nodes. A fan-out is one card, and a large wave is a few: one for each family of names.
// A card has `id`, `title`, `wave`, `sources` (ids), and `node`, `members` (names) or, for a fan-out, both.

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
function family(name) {
  return name.replace(/([-_. []+(id)?)?\d+\]?$/i, "").replace(/\d+/g, "#") || "#";
}

function foldsOf(wave, nodes) {
  if (nodes.length <= LARGEST_WAVE) return [];
  const families = [...groupBy(nodes.filter((node) => !node.items), (node) => family(node.name))]
    .filter(([, members]) => members.length >= SMALLEST_FAMILY)
    .sort(([, one], [, other]) => other.length - one.length)
    .slice(0, LARGEST_WAVE - 1);
  const taken = new Set(families.flatMap(([, members]) => members));
  const rest = nodes.filter((node) => !taken.has(node));
  const fold = (id, title, members) => ({ id, title, wave, members: members.map((node) => node.name) });
  const folds = families.map(([title, members]) => fold(`${wave}:${title}`, title, members));
  if (folds.length + rest.length <= LARGEST_WAVE) return folds;
  return [...folds, fold(`${wave}`, folds.length ? `Rest of wave ${wave}` : `Wave ${wave}`, rest)];
}

/** `folds` has every card that can be unfolded, whether it is or not; `cardOf` the card that shows each node. */
export function foldGraph(nodes, graph, unfolded) {
  const declared = nodes.filter((node) => node.parent == null);
  const items = groupBy(nodes, (node) => node.parent);
  const folds = new Map();
  const shownBy = new Map();
  for (const [wave, members] of groupBy(declared, (node) => node.wave)) {
    for (const fold of foldsOf(wave, members)) {
      folds.set(fold.id, fold);
      if (!unfolded.has(fold.id)) for (const name of fold.members) shownBy.set(name, [fold]);
      fold.members = fold.members.flatMap((name) => [name, ...(items.get(name) ?? []).map((item) => item.name)]);
    }
  }
  const cardOf = new Map();
  const single = ({ name, wave }) => ({ id: nodeId(name), title: name, wave, node: name });
  for (const node of declared) {
    const own = items.get(node.name) ?? [];
    if (!shownBy.has(node.name)) {
      const card = single(node);
      if (own.length) folds.set(card.id, Object.assign(card, { members: own.map((item) => item.name) }));
      shownBy.set(node.name, own.length && unfolded.has(card.id) ? own.map(single) : [card]);
    }
    const cards = shownBy.get(node.name);
    cardOf.set(node.name, cards[0]);
    own.forEach((item, index) => cardOf.set(item.name, cards[index] ?? cards[0]));
  }
  const cards = [...new Set(declared.flatMap((node) => shownBy.get(node.name)))];
  for (const card of cards) card.sources = new Set();
  for (const { name, dependsOn } of graph) {
    const sources = dependsOn.flatMap((each) => shownBy.get(each) ?? []);
    for (const card of shownBy.get(name) ?? []) for (const source of sources) card.sources.add(source.id);
  }
  return { cards, folds, cardOf };
}
