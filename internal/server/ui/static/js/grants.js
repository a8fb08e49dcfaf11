// Standing answers: the row of one, and the card of those that outlast a sandbox.

import { guardMoves } from "./aim.js";
import { call, callOn } from "./api.js";
import { actionButton, attempt } from "./controls.js";
import { h, keyed, setText } from "./dom.js";
import { countdown } from "./format.js";
import { previewed } from "./preview.js";
import { now } from "./store.js";

/** @param {Grant} g */
function subjectOf(g) {
  return g.method ? `${g.method} ${g.rule}${g.path}` : g.rule;
}

/**
 * A button that takes one rule or one grant from one sandbox, and nothing else.
 * @param {Sandbox} sandbox
 * @param {string} verb
 * @param {string} subject
 * @param {{rule: string, exact?: boolean, grant_id?: string}} what
 */
export function revokeButton(sandbox, verb, subject, what) {
  const { id, instance } = sandbox;
  return actionButton({ class: "small", "aria-label": `${verb} ${subject}` }, verb, async () => {
    const sure = await previewed({ action: "revoke", sandbox_id: id, instance, ...what }, `Revoke ${subject} in ${id}?`, "Revoke");
    return sure && attempt(callOn("POST", sandbox, "/revoke", what));
  });
}

/** @param {Grant} g @param {Sandbox} [sandbox] the one on whose page it is */
function removeButton(g, sandbox) {
  const verb = `${g.allow ? "Remove" : "Forget"}${g.scope === "always" ? " everywhere" : ""}`;
  const question = g.allow ? `Remove the grant for ${subjectOf(g)}?` : `Forget the denial of ${subjectOf(g)}?`;
  const from = sandbox && { sandbox_id: sandbox.id, instance: sandbox.instance };
  return actionButton({ class: "small", "aria-label": `${verb} ${subjectOf(g)}` }, verb, async () => {
    const sure = await previewed({ action: "remove_grant", grant_id: g.id, ...from }, question, verb);
    return sure && attempt(call("DELETE", `grants/${encodeURIComponent(g.id)}`));
  });
}

/** @param {Grant} g @param {boolean} revoked @param {Sandbox} sandbox */
export function grantButtons(g, revoked, sandbox) {
  const shared = g.scope === "always";
  return [
    g.allow && !revoked && revokeButton(sandbox, shared ? "Revoke here" : "Revoke", subjectOf(g), { rule: g.rule, grant_id: g.id }),
    (shared || !g.allow) && removeButton(g, sandbox),
  ];
}

/**
 * Says how long a grant lasts and who gave it.
 * @param {Grant} g
 */
export function grantTerms(g, source = g.source) {
  const lasts = g.expires
    ? h("span", { class: "figures", "data-expires": g.expires })
    : g.scope === "always" ? `always, for ${source}` : "for this sandbox";
  return [g.allow ? "Granted " : "Denied ", lasts, ` · by ${g.by}`];
}

/** @param {Element} list */
export function showTimeLeft(list) {
  for (const node of list.querySelectorAll("[data-expires]")) {
    setText(node, `for ${countdown(Date.parse(node.getAttribute("data-expires") || "") - now())} more`);
  }
}

/** @param {Grant} g */
function render(g) {
  return h("li", { "data-rule": subjectOf(g) },
    h("span", `state lead ${g.allow ? "allow" : "deny"}`, g.allow ? "Allow" : "Deny"),
    h("div", "grow", h("code", {}, subjectOf(g)), h("small", "muted", ...grantTerms(g))),
    h("div", "row", removeButton(g)));
}

/** The answers of the scope "always", whether or not a sandbox has them now. */
export function rememberedCard() {
  /** @type {Grant[]} */
  let all = [];
  const list = h("ul", "rows");
  const show = keyed(list, render);
  const search = h("input", { type: "search", class: "push", placeholder: "Search", "aria-label": "Find an answer", input: draw });

  function draw() {
    const text = search.value.trim().toLowerCase();
    list.dataset.empty = all.length > 0 ? "Nothing matches." : "None. Answers given for Always appear here.";
    guardMoves([...list.children], () => show(all.filter((g) => `${subjectOf(g)} ${g.source}`.toLowerCase().includes(text))));
  }

  return {
    node: h("section", "card rules remembered", h("header", {}, h("h2", {}, "Remembered"), search), list),
    /** @param {Grant[]} grants */
    update(grants) {
      all = grants;
      draw();
    },
  };
}
