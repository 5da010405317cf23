// What lies over the page: one dialog at a time, and the answer to the latest action.

import { h } from "./dom.js";
import { redraw } from "./frame.js";
import { phaseIcon } from "./icons.js";
import { iconButton } from "./widgets.js";

const TOAST_MILLISECONDS = 6000;
let dialog = null;
let toast = null;

/** Resolves to whether the button labelled `confirm` was chosen. Without that label the dialog only informs. */
export function showDialog({ title, body, dismiss = "Close", confirm, look = "danger" }) {
  return new Promise((resolve) => {
    dialog = { title, body, dismiss, confirm, look, resolve };
    redraw();
  });
}

/** Closes the dialog as if it had been dismissed. */
export function dismissDialog() {
  dialog?.resolve(false);
  dialog = null;
}

/** A failure stays until it is dismissed. */
export function showToast(text, failed = false) {
  const own = (toast = { text, failed });
  if (!failed) setTimeout(() => toast === own && dismissToast(), TOAST_MILLISECONDS);
  redraw();
}

function dismissToast() {
  toast = null;
  redraw();
}

function dialogView({ title, body, dismiss, confirm, look, resolve }) {
  const answer = (confirmed) => (event) => {
    event.target.closest("dialog").close();
    dialog = null;
    resolve(confirmed);
    redraw();
  };
  const after = (element) => element.open || element.showModal();
  return h("dialog", { "aria-label": title, oncancel: answer(false), after },
    h("h2", null, title),
    body,
    h("div.actions", null,
      h("button.button", { autofocus: true, onclick: answer(false) }, dismiss),
      confirm && h("button.button", { class: look, onclick: answer(true) }, confirm)));
}

export function overlays() {
  return [
    dialog && dialogView(dialog),
    h("div.toasts", { "aria-live": "polite" }, toast && h("div.toast", null,
      phaseIcon(toast.failed ? "Failed" : "Succeeded"),
      h("span", null, toast.text),
      iconButton("close", "Dismiss", dismissToast))),
  ];
}
