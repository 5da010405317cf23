// When the page is drawn: at most once a frame, however many things ask for it.

let draw = () => {};
let asked = false;
let drawnHash = null;
const sizes = new ResizeObserver(() => redraw());
const watched = new WeakSet();

/** Whether the window is so narrow that the side panel covers the view. The style sheets have the same limit. */
export const isNarrow = () => matchMedia("(width < 860px)").matches;

export function drawWith(callback) {
  draw = callback;
  redraw();
}

export function redraw() {
  if (asked) return;
  asked = true;
  requestAnimationFrame(() => asked && redrawNow());
}

/** At once, for a key press whose effect the next one builds on. */
export function redrawNow() {
  [asked, drawnHash] = [false, location.hash];
  draw();
}

/** Draws at once if anything has changed since the page was last drawn. */
export function catchUp() {
  if (asked || drawnHash !== location.hash) redrawNow();
}

export function redrawOnResize(element) {
  if (!watched.has(element)) sizes.observe(element);
  watched.add(element);
}

/** A function that computes again only when an argument is another than the last time. */
export function remembered(compute) {
  let last = null;
  let result;
  return (...values) => {
    if (!last || values.some((value, index) => value !== last[index])) result = compute(...values);
    last = values;
    return result;
  };
}
