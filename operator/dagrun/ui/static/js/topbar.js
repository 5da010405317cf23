import { ask } from "./api.js";
import { h } from "./dom.js";
import { redraw, redrawNow } from "./frame.js";
import { showHelp } from "./keys.js";
import { link } from "./route.js";
import { iconButton } from "./widgets.js";

const root = document.documentElement;
let namespaces = [];
let typed = null;

export function restoreTheme() {
  root.dataset.theme = localStorage.getItem("theme") ?? "";
}

// Switching back to the system's own theme follows the system again.
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", next === system ? "" : next);
  restoreTheme();
}

function namespacePicker({ namespace, page }) {
  const type = (text) => {
    typed = text;
    redraw();
  };
  // It empties on focus, since a browser offers only the choices that match what the field holds.
  const onfocus = async () => {
    type("");
    redrawNow();
    ({ namespaces } = await ask("namespaces").catch(() => ({ namespaces })));
    redraw();
  };
  const onchange = ({ target }) => {
    if (target.value.trim()) location.hash = link({ namespace: target.value.trim(), page });
    target.blur();
  };
  const onkeydown = ({ key, target }) => {
    // Emptied first, since leaving the field would choose what it holds.
    if (key === "Escape") target.value = "";
    if (key === "Escape" || (key === "Enter" && !target.value.trim())) target.blur();
  };
  return h("label.namespace", null, h("span", null, "Namespace"),
    h("input", {
      list: "namespaces", value: typed ?? namespace, placeholder: namespace, spellcheck: "false", autocomplete: "off",
      onfocus, onchange, onkeydown, oninput: ({ target }) => type(target.value), onblur: () => type(null),
    }),
    h("datalist", { id: "namespaces" }, namespaces.map((each) => h("option", { key: each, value: each }))));
}

export function topbar(route, { label, tone, title }) {
  const { namespace, page } = route;
  return h("header.topbar", null,
    h("a.brand", { href: link({ namespace }) }, h("img", { src: "logo.svg", alt: "" }), h("span", null, "dagrun")),
    h("nav.pages", { "aria-label": "Pages" },
      h("a", { href: link({ namespace }), "aria-current": page !== "queue", "data-shortcut": "r" }, "Runs"),
      h("a", { href: link({ namespace, page: "queue" }), "aria-current": page === "queue", "data-shortcut": "q" }, "Queue")),
    h("span.connection", { "data-phase": tone, title }, label),
    namespacePicker(route),
    iconButton("theme", "Switch between light and dark", switchTheme),
    iconButton("help", "Keyboard shortcuts", showHelp, "?"));
}
