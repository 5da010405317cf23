// The end of one attempt's log. It keeps to the last line unless the reader has scrolled away from it.

import { Feed } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { hasEnded } from "../phases.js";

// What programs write for a terminal: colours and cursor moves, titles and links, and the character set that `tput` resets.
const TERMINAL_CODES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[()][0-9A-Z]|[78=>])/g;

// A progress bar redraws its line after a carriage return, and only its last state is worth reading.
function plain(line) {
  return line.replace(TERMINAL_CODES, "").split("\r").findLast(Boolean) ?? "";
}

export class Log {
  #feed;
  #most;
  #atEnd = true;

  constructor(query, most) {
    this.#most = most;
    this.#feed = new Feed("log", query, (before, { lines }) => {
      const count = before?.count ?? 0;
      const added = lines.map((line, index) => h("div", { key: count + index }, plain(line)));
      return { count: count + added.length, lines: [...(before?.lines ?? []), ...added].slice(-most) };
    });
  }

  close() {
    this.#feed.close();
  }

  /** With `deleted`, the run is gone: what was read stays, and nothing more is asked for. */
  view(node, deleted) {
    if (deleted) this.close();
    const { state, done } = this.#feed;
    const error = deleted ? !state?.lines.length && "The log was deleted with the run." : this.#feed.error;
    const lines = state?.lines ?? [];
    const onscroll = ({ target }) => (this.#atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 24);
    const after = (element) => this.#atEnd && (element.scrollTop = element.scrollHeight);
    const nothing = done ? "It wrote nothing." : hasEnded(node) ? "Loading…" : "No output yet.";
    return h("div.log", { role: "log", "aria-label": "Log", "aria-live": "off", tabindex: 0, onscroll, after },
      lines.length === this.#most && h("p", null, `Only the last ${number(this.#most)} lines. dagrun logs prints them all.`),
      lines,
      (error || !lines.length) && h("p", null, error || nothing));
  }
}
