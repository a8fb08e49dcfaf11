// A list of standing answers, each with the time it has left and a way to end it.

import { guardMoves, isSettled } from "./aim.js";
import { call } from "./api.js";
import { attempt } from "./controls.js";
import { h, keyed, setText } from "./dom.js";
import { countdown } from "./format.js";
import { now } from "./store.js";

/** @param {Grant & {revokedHere?: boolean}} g */
function render(g) {
  const lasts = g.scope !== "always" ? "this sandbox" : g.revokedHere ? "always, except here" : "always";
  const verb = g.allow ? "Revoke" : "Forget";
  const subject = g.method ? `${g.method} ${g.rule}${g.path}` : g.rule;
  const revoke = () => isSettled(row) && attempt(call("DELETE", `grants/${encodeURIComponent(g.id)}`));
  /** @type {HTMLElement} */
  const row = h("li", { "data-rule": g.rule },
    h("span", `state lead ${g.allow ? "allow" : "deny"}`, g.allow ? "Allow" : "Deny"),
    h("code", { class: "grow", title: `By ${g.by}` }, subject),
    h("span", { class: "muted figures", "data-expires": g.expires, title: g.source }, lasts),
    h("button", { class: "small", "aria-label": `${verb} ${subject}`, click: revoke }, verb));
  return row;
}

/** @param {string} title */
export function grantsCard(title) {
  const list = h("ul", { class: "rows", "data-empty": "None. Answers that last longer than once appear here." });
  const show = keyed(list, render);
  return {
    node: h("section", "card grants", h("header", {}, h("h2", {}, title)), list),
    /** @param {Grant[]} grants */
    update(grants) {
      guardMoves([...list.children], () => show(grants));
      for (const node of list.querySelectorAll("[data-expires]")) {
        setText(node, `${countdown(Date.parse(node.getAttribute("data-expires") || "") - now())} left`);
      }
    },
  };
}
