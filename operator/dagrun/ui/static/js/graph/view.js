// The live graph. Only the cards and edges in sight exist, so its size does not matter.

import { h } from "../dom.js";
import { matches } from "../format.js";
import { redraw, redrawNow, redrawOnResize, remembered } from "../frame.js";
import { isActive, mostUrgent } from "../phases.js";
import { selecting } from "../route.js";
import { iconButton } from "../widgets.js";
import { Camera } from "./camera.js";
import { cardContent, summarize } from "./card.js";
import { nodeId } from "./folding.js";
import { CARD_WIDTH, COLUMN, layOut } from "./layout.js";

const MOST_EDGES = 3000;
const PAN_PIXELS = 120;
const FAR_SCALE = 0.45;
const ZOOM_STEP = 1.25;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class GraphView {
  #camera = new Camera();
  #layOut = remembered(layOut);
  #summaries = remembered(summarize);
  #canvas = null;
  /** The id of the card that the keyboard is on, and of the one under the pointer. */
  #cursor = null;
  #hovered = null;
  /** The box that a view which cannot hold the whole graph keeps in sight. */
  #anchor = null;

  // These act once for each change of their arguments, and leave the camera to the user in between.
  #frame = remembered((layout) => this.#camera.steered || this.#camera.frame(layout.bounds, this.#anchor));
  #follow = remembered((box) => {
    if (!box) return;
    this.#cursor = box.card.id;
    this.#camera.reveal(box);
  });

  view({ route, feed, folding, search }) {
    const camera = this.#camera;
    const { graph, nodes } = feed.state;
    const layout = this.#layOut(folding.cards);
    const summaries = this.#summaries(folding, graph, nodes);
    const boxOf = (node) => layout.boxes.get(folding.cardOf.get(node)?.id);
    const selected = boxOf(route.node ?? folding.folds.get(route.fold)?.members[0]);
    const resting = () => layout.boxes.get(this.#cursor) ?? boxOf(mostUrgent(nodes.rows).name);
    if (camera.width) {
      this.#anchor = selected ?? resting();
      this.#frame(layout, camera.width, camera.height);
      this.#follow(selected, camera.width, camera.height);
    }
    const cursor = resting();
    const family = new Set(route.node == null ? [] : folding.folds.get(nodeId(route.node))?.members);
    const lit = layout.boxes.get(this.#hovered) ?? selected;

    const sight = camera.sight();
    const columns = layout.columns.slice(Math.max(Math.floor(sight.left / COLUMN), 0), Math.max(Math.ceil(sight.right / COLUMN), 0));
    const boxes = new Set(columns.flat().filter(({ y, height }) => y + height > sight.top && y - height < sight.bottom));
    const card = (box) => this.#card(box, summaries.get(box.card), { route, search, selected, cursor, family });
    const fit = () => {
      camera.fit(layout.bounds);
      camera.pan(0, 0);
    };
    return h("div.graph", null,
      h("div.canvas", {
        role: "group", "aria-label": "Graph. The arrow keys move between nodes.",
        onwheel: camera.onwheel, onpointerdown: camera.onpointerdown, after: (canvas) => this.#measure(canvas),
        onclick: (event) => camera.dragged && event.preventDefault(),
        onkeydown: (event) => this.#move(event, layout, cursor),
      },
      h("div.world", { class: camera.scale < FAR_SCALE && "far", style: { transform: camera.transform() } },
        h("svg.edges", { "aria-hidden": true, style: { "--scale": camera.scale } }, edgePaths(layout.edges, sight, summaries, lit)),
        [...boxes.add(cursor)].map(card)),
      h("div.waves", { "aria-hidden": true }, COLUMN * camera.scale > 64 && columns.map(([{ x, card: { wave } }]) =>
        h("span", { key: wave, style: { left: `${camera.x + (x + CARD_WIDTH / 2) * camera.scale}px` } }, Number.isInteger(wave) && `Wave ${wave}`)))),
      h("div.zoom", { "data-repeats": true },
        iconButton("minus", "Zoom out", () => camera.zoom(1 / ZOOM_STEP), "-"),
        iconButton("plus", "Zoom in", () => camera.zoom(ZOOM_STEP), "+"),
        iconButton("fit", "Fit the whole graph", fit, "0")));
  }

  #card(box, summary, { route, search, selected, cursor, family }) {
    const { card, x, y, height } = box;
    const found = !search || [card.title, ...(card.members ?? [])].some((each) => matches(each, search));
    const hover = (id) => () => {
      this.#hovered = id;
      redraw();
    };
    const onfocus = ({ target }) => {
      this.#cursor = card.id;
      if (target.matches(":focus-visible")) this.#camera.reveal(box);
      redraw();
    };
    return h("a.card", {
      key: card.id, class: [card.members && "fold", !found && "dim", family.has(card.node) && "inside"],
      href: selecting(route, card.node == null ? { fold: card.id } : { node: card.node }),
      "data-phase": summary.phase, "data-node": card.node, "aria-current": box === selected,
      tabindex: box === cursor ? 0 : -1, draggable: "false",
      style: { left: `${x}px`, top: `${y - height / 2}px`, width: `${CARD_WIDTH}px`, height: `${height}px` },
      onfocus, onpointerenter: hover(card.id), onpointerleave: hover(null),
    }, cardContent(card, summary));
  }

  #measure(canvas) {
    redrawOnResize((this.#canvas = canvas));
    const { clientWidth: width, clientHeight: height } = canvas;
    if (width === this.#camera.width && height === this.#camera.height) return;
    Object.assign(this.#camera, { width, height });
    redraw();
  }

  #move(event, layout, cursor) {
    if (!(event.key in DIRECTIONS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [right, down] = DIRECTIONS[event.key];
    if (event.shiftKey) return this.#camera.pan(-right * PAN_PIXELS, -down * PAN_PIXELS);
    const next = neighbour(layout, cursor, right, down);
    if (!next) return;
    this.#cursor = next.card.id;
    this.#camera.reveal(next);
    redrawNow();
    this.#canvas.querySelector("[tabindex='0']").focus({ preventScroll: true });
  }
}

// Sideways it follows an edge where the next column has one.
function neighbour({ columns }, box, right, down) {
  if (down) return columns[box.column][columns[box.column].indexOf(box) + down];
  const column = columns[box.column + right] ?? [];
  const joined = column.filter((each) => each.card.sources.has(box.card.id) || box.card.sources.has(each.card.id));
  return (joined.length ? joined : column).toSorted((one, other) => Math.abs(one.y - box.y) - Math.abs(other.y - box.y))[0];
}

// Edges of one kind are one path, and the kinds that matter more are drawn later.
function edgePaths(edges, sight, summaries, lit) {
  const paths = { open: [], passed: [], flowing: [], broken: [], lit: [] };
  for (const { from, to, path } of edges) {
    if (to.x < sight.left || from.x > sight.right) continue;
    const kind = from === lit || to === lit ? "lit" : edgeKind(summaries.get(from.card), summaries.get(to.card));
    if (paths[kind].length < MOST_EDGES) paths[kind].push(path);
  }
  return Object.entries(paths).map(([kind, each]) => h("path", { class: kind, d: each.join("") }));
}

function edgeKind(source, target) {
  if (source.phase === "Failed") return "broken";
  if (source.phase !== "Succeeded") return "open";
  return isActive(target) ? "flowing" : "passed";
}
