// What every key press and click passes through before it reaches a handler.
//
// A handler holds the state that it was drawn with, and a busy machine draws later than a person types. So the page is
// brought up to date first, and each handler acts on the present state.

import { catchUp } from "./frame.js";

export function guardInput() {
  addEventListener("keydown", admit, { capture: true });
  addEventListener("click", admit, { capture: true });
}

function admit(event) {
  const control = event.target.closest?.("a, button");
  const label = control?.textContent;
  catchUp();
  if (!control || (event.type === "keydown" && event.key !== "Enter")) return;
  // A button may turn into its opposite, as Resume does into Suspend. Nobody has chosen what it has become: not with
  // the second click of a double click, nor with a key that is held down, nor by pressing it just as it changed.
  const repeated = (event.detail > 1 || event.repeat) && !control.closest("[data-repeats]");
  if (repeated || (control.matches(".button") && control.textContent !== label)) {
    event.preventDefault();
    event.stopPropagation();
  }
}
