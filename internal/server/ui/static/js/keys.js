// The inbox's keys. They act on the prompt that has the focus, and only the
// person moves the focus, so a key cannot land on a prompt that just arrived.

import { h } from "./dom.js";

/** @type {Scope[]} */
const scopeOfDigit = ["once", "temporary", "sandbox", "always"];

const legend = [
  ["j k", "Next, previous prompt"],
  ["a d", "Allow, deny"],
  ["1 2 3 4", "How long it lasts"],
  ["w", "Use the wildcard"],
  ["A D", "Allow all, deny the rest"],
  ["t", "Tidy up"],
];

export function keyLegend() {
  return h("section", "card keys", h("header", {}, h("h2", {}, "Keys")),
    h("dl", {}, ...legend.flatMap(([keys, what]) => [
      h("dt", {}, what), h("dd", {}, ...keys.split(" ").map((key) => h("kbd", {}, key))),
    ])));
}

/**
 * @param {HTMLElement} view keys count only while it shows
 * @param {() => import("./group.js").Group[]} groups
 * @param {() => void} tidy
 */
export function listenForKeys(view, groups, tidy) {
  document.addEventListener("keydown", (event) => {
    if (!view.offsetParent || event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLSelectElement) return;
    const rows = groups().flatMap((group) => group.rows);
    const at = rows.findIndex((row) => row.node.contains(document.activeElement));
    // Shift decides, so that Caps Lock cannot turn one answer into many.
    const key = event.key.toLowerCase();
    if (key === "j" || key === "k") {
      const ahead = key === "j" ? rows.slice(at + 1) : rows.slice(0, at < 0 ? undefined : at).reverse();
      const next = ahead.find((row) => !row.closure);
      if (next) next.node.focus();
    } else if (key === "t") {
      tidy();
    } else if (at < 0 || event.repeat) {
      return;
    } else if (key === "a" || key === "d") {
      const whom = event.shiftKey ? groups().find((group) => group.rows.includes(rows[at])) : rows[at];
      if (whom) whom.answer(key === "a");
    } else if (key === "w") {
      rows[at].wildcard.click();
    } else if (/^[1-4]$/.test(key)) {
      rows[at].setScope(scopeOfDigit[Number(key) - 1]);
      view.dispatchEvent(new Event("change"));
    } else {
      return;
    }
    event.preventDefault();
  });
}
