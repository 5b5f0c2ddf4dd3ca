// Builds and updates the page. Text only ever becomes a text node or an attribute's value.

const SVG = new Set(["svg", "path", "g", "rect", "text", "circle", "line", "defs", "marker"]);
// Characters that cannot be seen, or that rearrange the text around them.
const HIDDEN = /[^\P{C}\n\t]|[\p{Zl}\p{Zp}\u115f\u1160\u3164\uffa0]/gu;

export const visible = (text) => String(text).replace(HIDDEN, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

/** An element, as in `h("a.button", { href }, "Open")`. Attributes and children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const isSvg = SVG.has(tag) || attributes.svg;
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (attributes.class) classes.push(attributes.class);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = element.handlers[name] = value;
    else if (isShown(value) && name !== "class" && name !== "svg") element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

const isShown = (value) => value != null && value !== false;
const asNode = (child) => (child instanceof Node ? child : document.createTextNode(visible(child)));
const nodes = (children) => [children].flat(Infinity).filter(isShown).map(asNode);

/** Gives `parent` these children. It keeps the nodes that it can, and with them the focus, the selection and what was typed. */
export function patch(parent, children) {
  const wanted = nodes(children);
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (node instanceof Element) update(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && name !== "open") old.setAttribute(name, value);
  }
  for (const name of Object.keys({ ...old.handlers, ...fresh.handlers })) old[name] = fresh.handlers[name] ?? null;
  old.handlers = fresh.handlers;
  if (old.type === "checkbox") old.checked = fresh.checked;
  patch(old, [...fresh.childNodes]);
}

/** Asks for the page to be drawn again. */
export const redraw = () => dispatchEvent(new Event("redraw"));
