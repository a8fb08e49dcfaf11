// The list of sandboxes, beside the one that is chosen.

import { emptyState } from "./controls.js";
import { arrange, h, keyed } from "./dom.js";
import { grantsCard } from "./grants.js";
import { sandboxDetail, stateBadge } from "./sandbox.js";
import { grantsOf, state } from "./store.js";

/** @returns {View} */
export function sandboxesView() {
  /** @type {ReturnType<typeof sandboxDetail> | undefined} */
  let detail;
  let chosen = "";

  const list = h("nav", { class: "card picker", "aria-label": "Sandboxes" });
  const show = keyed(list, (/** @type {Sandbox} */ s) => h("a", { href: `#/sandboxes/${encodeURIComponent(s.id)}`, "data-id": s.id },
    h("b", "clip", s.id), h("span", "row", stateBadge(s), h("span", "muted", s.mode), s.client && h("span", "tag clip", s.client))));
  const none = emptyState("box", "No sandboxes", "Start one with ", h("code", {}, "launcher run"), ".");
  const gone = emptyState("box", "This sandbox is gone", "What it did is still under Traffic.");
  const others = grantsCard("Remembered for other config files and clients");
  const main = h("div", "stack");
  const node = h("div", "sandboxes", h("div", "title", h("h1", {}, "Sandboxes")), list, main);

  /** @param {string} id from the address; without one, the view keeps to the sandbox it showed */
  function update(id) {
    const all = [...state.sandboxes.values()].sort((a, b) => Date.parse(a.created) - Date.parse(b.created));
    chosen = id || chosen || (all.length > 0 ? all[0].id : "");
    const sandbox = state.sandboxes.get(chosen);
    if (all.length === 0) chosen = "";
    show(all);
    list.hidden = all.length === 0;
    for (const link of list.children) link.setAttribute("aria-current", String(link.getAttribute("data-id") === chosen));

    if (!sandbox) detail = undefined;
    else if (!detail || detail.instance !== sandbox.instance) detail = sandboxDetail(sandbox);
    if (detail && sandbox) detail.update(sandbox);

    const inUse = new Set(all.flatMap(grantsOf));
    const unused = state.grants.filter((g) => g.scope === "always" && !inUse.has(g));
    others.update(unused);
    others.node.hidden = unused.length === 0;
    arrange(main, [detail ? detail.node : all.length > 0 ? gone : none, others.node]);
  }

  return {
    node,
    update,
    enter() {
      if (!state.sandboxes.has(chosen)) chosen = "";
    },
  };
}
