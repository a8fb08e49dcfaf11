// A sandbox's rules from its config and flags, and a form that allows another host.

import { guardMoves, isSettled } from "./aim.js";
import { call, get, sandboxPath } from "./api.js";
import { attempt, select } from "./controls.js";
import { h, keyed, setText } from "./dom.js";
import { plural } from "./format.js";
import { state } from "./store.js";

/** @typedef {{list: string, label: string, rule: string}} Rule */

// A list can hold 100,000 rules. The rest are found by searching.
const maxShown = 30;

const lists = Object.entries({
  deny_domains: "Deny", allow_private: "Private", allow_addresses: "Address", host_ports: "Host port", allow_domains: "Allow",
});

/** @param {string} id @param {(policy: {grants?: Grant[]}) => void} loaded is told of each new policy */
export function rulesCard(id, loaded) {
  /** @type {Rule[]} */
  let rules = [];
  let revision = -1;

  /** @param {Rule} r */
  function render({ list: from, label, rule }) {
    const revoke = () => isSettled(row) && attempt(call("POST", `${sandboxPath(id)}/revoke`, { rule }));
    /** @type {HTMLElement} */
    const row = h("li", { "data-rule": rule },
      h("span", `state lead ${from === "deny_domains" ? "deny" : "allow"}`, label), h("code", "grow", rule),
      from === "allow_domains" && h("button", { class: "small", "aria-label": `Revoke ${rule}`, click: revoke }, "Revoke"));
    return row;
  }

  const list = h("ul", { class: "rows", "data-empty": "No rules." });
  const show = keyed(list, render);
  const count = h("span", "muted");
  const search = h("input", { type: "search", class: "push", placeholder: "Find a rule", "aria-label": "Find a rule", input: draw });
  const host = h("input", {
    class: "grow", placeholder: "example.org or *.example.org:22", "aria-label": "Rule to allow",
    required: true, autocapitalize: "off", spellcheck: "false",
  });
  const scope = select("How long it lasts", [["sandbox", "This sandbox"], ["temporary", "For a while"], ["always", "Always"]]);

  function draw() {
    const text = search.value.trim().toLowerCase();
    const found = rules.filter((r) => r.rule.includes(text));
    guardMoves([...list.children], () => show(found.slice(0, maxShown)));
    const shown = Math.min(found.length, maxShown);
    setText(count, shown < rules.length ? `${shown} of ${plural(rules.length, "rule")}` : "");
    search.hidden = rules.length < 10 && !text;
  }

  /** @param {Event} event */
  async function allow(event) {
    event.preventDefault();
    if (await attempt(call("POST", `${sandboxPath(id)}/allow`, { rule: host.value.trim(), scope: scope.value }))) form.reset();
  }

  /** @param {number} wanted */
  async function load(wanted) {
    try {
      const policy = await get(`${sandboxPath(id)}/policy`);
      if (wanted !== revision) return;
      rules = lists.flatMap(([name, label]) => (policy[name] || []).map(String).map((rule = "") => ({ list: name, label, rule })));
      list.dataset.empty = "No rules.";
      loaded(policy);
      draw();
    } catch (error) {
      list.dataset.empty = /** @type {Error} */ (error).message;
      show([]);
      setTimeout(() => { revision = -1; }, 3000);
    }
  }

  const form = h("form", { class: "add", submit: allow }, host, scope, h("button", "primary", "Allow"));
  draw();
  return {
    node: h("section", "card rules", h("header", {}, h("h2", {}, "Rules"), count, search), list, form),
    /** @param {number} latest the sandbox's revision */
    update(latest) {
      if (latest === revision || !state.online) return;
      revision = latest;
      load(latest);
    },
  };
}
