// Talking to the server. Addresses are relative to the page's own, which holds the token.

import { redraw } from "./frame.js";

const RETRY_MILLISECONDS = 2000;
export const NO_SERVER = "No answer from dagrun ui. If it was started again, open the new address that it printed.";

function address(path, query) {
  const url = new URL(`api/${path}`, location.href);
  for (const [key, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(key, value);
  }
  return url;
}

export async function ask(path, query = {}, method = "GET") {
  const response = await fetch(address(path, query), { method }).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (!response?.ok) throw new Error(body?.error ?? NO_SERVER);
  return body;
}

/** A subscription that comes back by itself. `state` stays the last known one while `error` says what is wrong. */
export class Feed {
  state = null;
  error = null;
  done = false;
  /** What it follows does not exist, or no longer does. */
  missing = false;
  #socket;
  #timer;

  constructor(path, query, reduce = merge) {
    this.#connect(address(path, query).href.replace(/^http/, "ws"), reduce);
  }

  get trouble() {
    return this.error ?? this.state?.outage;
  }

  close() {
    clearTimeout(this.#timer);
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
  }

  #connect(url, reduce) {
    let state = null;
    let error = null;
    this.#socket = new WebSocket(url);
    this.#socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.done) this.done = true;
      else if (message.error) error = message.error;
      else this.state = state = reduce(state, message);
      this.error = error;
      this.missing = message.missing ?? (this.missing && Boolean(error));
      redraw();
    };
    this.#socket.onclose = () => {
      if (this.done) return;
      this.error = error ?? NO_SERVER;
      this.#timer = setTimeout(() => this.#connect(url, reduce), RETRY_MILLISECONDS);
      redraw();
    };
  }
}

// The other half of changes.py. What has not changed keeps its identity, which is what `remembered` goes by.
function merge(before, { values = {}, tables = {} }) {
  const state = { ...before, ...values };
  for (const [key, change] of Object.entries(tables)) {
    const names = change.names ?? before?.[key].names ?? [];
    const changed = new Map(change.rows.map((row) => [row.name, row]));
    const rows = names.map((name) => changed.get(name) ?? before[key].byName.get(name));
    state[key] = { names, rows, byName: new Map(rows.map((row) => [row.name, row])) };
  }
  return state;
}
