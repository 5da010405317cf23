// The only module that makes elements. A string always becomes a text node or an attribute's value, never markup.
// Views describe the page with `h`, and `render` changes only what differs, so focus and selections survive updates.

const SVG = "http://www.w3.org/2000/svg";
// Control characters, and the marks that would reorder the text around a name.
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const described = new WeakMap();

/**
 * `h("a.button.primary", {href}, "text")`. Besides attributes, `props` takes handlers (`onclick`), `style` (an object),
 * `key` (the element's identity among its siblings) and `after` (called with the element once the page is drawn).
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, ...[props?.class].flat()].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children };
}

export function render(parent, children) {
  const callbacks = [];
  patchChildren(parent, children, callbacks);
  for (const callback of callbacks) callback();
}

function printable(text) {
  return text.replace(UNPRINTABLE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function patchChildren(parent, children, callbacks) {
  const spare = new Map([...parent.childNodes].map((node) => [described.get(node)?.identity ?? node, node]));
  const seen = new Map();
  const nodes = [];
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    const kind = child.tag ? `${child.tag} ${child.props.key ?? child.props.class?.split(" ")[0]}` : "";
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    const identity = `${seen.get(kind)} ${kind}`;
    const node = spare.get(identity) ?? create(child, parent);
    spare.delete(identity);
    patch(node, described.get(node)?.child, child, callbacks);
    described.set(node, { identity, child });
    nodes.push(node);
  }
  for (const node of spare.values()) node.remove();
  arrange(parent, nodes);
}

// Moving an element takes its focus away, so the others are moved around the one that has it.
function arrange(parent, nodes) {
  let next = null;
  for (const node of nodes.reverse()) {
    const placed = node.parentNode === parent && (node.nextSibling === next || node.contains(document.activeElement));
    if (!placed) parent.insertBefore(node, next);
    next = node;
  }
}

function create(child, parent) {
  if (!child.tag) return document.createTextNode("");
  const drawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function patch(node, before, child, callbacks) {
  if (before === child) return;
  if (!child.tag) {
    node.data = printable(String(child));
    return;
  }
  for (const name of Object.keys({ ...before?.props, ...child.props })) {
    if (before?.props[name] !== child.props[name]) setProp(node, name, before?.props[name], child.props[name]);
  }
  patchChildren(node, child.children, callbacks);
  if (child.props.after) callbacks.push(() => child.props.after(node));
}

function setProp(node, name, before, value) {
  if (name === "key" || name === "after") return;
  if (name === "style") {
    for (const property of Object.keys({ ...before, ...value })) {
      if (before?.[property] !== value?.[property]) node.style.setProperty(property, value?.[property] ?? "");
    }
  } else if (name.startsWith("on")) {
    // Wrapped, since a handler that happened to return false would cancel the event.
    // An element that was removed while the event was on its way holds an old state, and must not act on it.
    node[name] = value && ((event) => void (node.isConnected && value(event)));
  } else if (name === "value") {
    node.value = value;
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, value);
  }
}
