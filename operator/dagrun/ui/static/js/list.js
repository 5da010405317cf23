// A list of links of any length: only the rows in sight exist. It is one stop for Tab, and arrows move within it.

import { h } from "./dom.js";
import { isNarrow, redraw, redrawNow, redrawOnResize } from "./frame.js";

const SPARE_ROWS = 8;

export class List {
  #element = null;
  #cursor = null;
  #revealed = {};
  #top = 0;
  #heights;
  #keyOf;

  /** `rowHeight` is in pixels: one number, or one for a wide window and one for a narrow one. */
  constructor(rowHeight, keyOf = (item) => item.name) {
    this.#heights = [rowHeight].flat();
    this.#keyOf = keyOf;
  }

  get #height() {
    return this.#heights.at(isNarrow() ? -1 : 0);
  }

  /** `row(item)` gives a link. The item whose key is `selected` is brought into sight when it becomes so. */
  view(label, items, row, selected) {
    if (this.#element?.isConnected) this.#top = this.#element.scrollTop;
    const top = this.#top;
    const count = Math.ceil(innerHeight / this.#height) + 2 * SPARE_ROWS;
    const first = Math.max(Math.min(Math.floor(top / this.#height) - SPARE_ROWS, items.length - count), 0);
    const cursor = Math.max(items.findIndex((item) => this.#keyOf(item) === this.#cursor), 0);
    const shown = new Set(items.slice(first, first + count).map((_, offset) => first + offset));
    if (items.length) shown.add(cursor);
    const after = (element) => {
      // A list that is shown again, as after going back, is where the reader left it.
      if (element !== this.#element) element.scrollTop = top;
      redrawOnResize((this.#element = element));
      this.#reveal(element, selected, items);
    };
    const onkeydown = (event) => this.#move(event, items, cursor);
    return h("div.list", { role: "group", "aria-label": label, tabindex: -1, onscroll: redraw, onkeydown, after },
      h("div.rows", { style: { height: `${items.length * this.#height}px` } },
        [...shown].sort((one, other) => one - other).map((index) => this.#place(row(items[index]), items[index], index, cursor))));
  }

  #reveal(element, selected, items) {
    if (this.#revealed.element === element && this.#revealed.selected === selected) return;
    this.#revealed = { element, selected };
    const top = items.findIndex((item) => this.#keyOf(item) === selected) * this.#height;
    if (top < 0) return;
    this.#cursor = selected;
    const inSight = top >= element.scrollTop && top + this.#height <= element.scrollTop + element.clientHeight;
    if (!inSight) element.scrollTop = top - element.clientHeight / 2;
    redraw();
  }

  #place(link, item, index, cursor) {
    const key = this.#keyOf(item);
    const onfocus = () => {
      this.#cursor = key;
      redraw();
    };
    const style = { top: `${index * this.#height}px`, height: `${this.#height}px` };
    return { ...link, props: { ...link.props, key, style, onfocus, tabindex: index === cursor ? 0 : -1 } };
  }

  #move(event, items, cursor) {
    const page = Math.floor(this.#element.clientHeight / this.#height);
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    if (!(event.key in steps) || !items.length) return;
    event.preventDefault();
    this.#cursor = this.#keyOf(items[Math.min(Math.max(cursor + steps[event.key], 0), items.length - 1)]);
    redrawNow();
    const row = this.#element.querySelector("[tabindex='0']");
    row.focus({ preventScroll: true });
    row.scrollIntoView({ block: "nearest" });
    redrawNow();
  }
}
