// Builds elements. Strings only ever become text nodes.

/** @typedef {Node | string | false | undefined} Child */
/** @typedef {{[name: string]: string | number | boolean | undefined | ((event: any) => unknown)}} Attributes */

/**
 * Spells out control and format characters, which could hide or reorder text.
 * @param {string} text
 */
export function plain(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${Number(c.codePointAt(0)).toString(16)}}`);
}

/**
 * @template {Element} E
 * @param {E} node
 * @param {Attributes} attributes a function listens for the event of that name
 * @param {Child[]} children
 */
function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value === true ? "" : plain(String(value)));
  }
  fill(node, ...children);
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes | string} attributes or only the class
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), typeof attributes === "string" ? { class: attributes } : attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} name of a symbol in index.html */
export function icon(name) {
  return svg("svg", { class: "icon", "aria-hidden": "true" }, svg("use", { href: `#icon-${name}` }));
}

/** @param {Element} node @param {Child[]} children */
export function fill(node, ...children) {
  node.replaceChildren(...children.flatMap((child) => (child ? [typeof child === "string" ? plain(child) : child] : [])));
}

/**
 * Leaves equal text alone, so that a selection in it survives.
 * @param {Element} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== plain(text)) node.textContent = plain(text);
}

/** @param {string} id of an element in index.html */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes nodes the children of parent. Those that stay in order are not touched, and keep the focus.
 * @param {Element} parent
 * @param {Element[]} nodes
 */
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Returns a function that shows items in parent, and renders one only when its key is new.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => Element} render
 * @param {(item: T) => unknown} key
 * @returns {(items: T[]) => void}
 */
export function keyed(parent, render, key = JSON.stringify) {
  /** @type {Map<unknown, Element>} */
  let shown = new Map();
  return (items) => {
    shown = new Map(items.map((item) => [key(item), shown.get(key(item)) || render(item)]));
    arrange(parent, [...shown.values()]);
  };
}
