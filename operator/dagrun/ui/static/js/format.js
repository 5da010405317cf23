// Times, numbers and names as the page words them.

const wallClock = () => Date.now() / 1000;
let stoppedAt = null;

/** The time that durations count up to. It stands still while the page shows a state that may be out of date. */
export const now = () => stoppedAt ?? wallClock();

/** Stops every duration at this time, or at the present one if it is `true`. Anything false lets them run again. */
export function stopClocks(time) {
  stoppedAt = time === true ? now() : time || null;
}

export function span(seconds) {
  const whole = Math.floor(Math.max(seconds, 0));
  if (whole < 10) return `${Math.max(Math.floor(seconds * 10) / 10, 0)}s`;
  if (whole < 60) return `${whole}s`;
  const [size, unit, part, small] =
    whole < 3600 ? [60, "m", 1, "s"] : whole < 86400 ? [3600, "h", 60, "m"] : [86400, "d", 3600, "h"];
  const rest = Math.floor((whole % size) / part);
  return `${Math.floor(whole / size)}${unit}${rest ? ` ${rest}${small}` : ""}`;
}

/** In whole seconds while it still grows, since the page's clock ticks once a second. */
export function elapsed(from, to) {
  return from == null ? "" : span(to == null ? Math.floor(now() - from) : to - from);
}

export function ago(time) {
  const seconds = Math.floor(wallClock() - time);
  return seconds < 5 ? "just now" : `${span(seconds).split(" ")[0]} ago`;
}

export function ahead(time) {
  const seconds = Math.ceil(time - wallClock());
  return seconds > 0 ? `in ${span(seconds)}` : seconds > -5 ? "now" : `due ${ago(time)}`;
}

export const moment = (time) => new Date(time * 1000).toLocaleString(undefined, { timeZoneName: "short" });
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${(share * 100).toFixed(3)}%`;
export const matches = (name, search = "") => name.toLowerCase().includes(search.trim().toLowerCase());

/** The item that Enter opens: the one of that very name, or else the first that starts so, or else the first. */
export function bestMatch(items, search = "") {
  const wanted = search.trim().toLowerCase();
  return items.find(({ name }) => name === search.trim())
    ?? items.find(({ name }) => name.toLowerCase() === wanted)
    ?? items.find(({ name }) => name.toLowerCase().startsWith(wanted))
    ?? items[0];
}
