// The last few things that happened, beside the inbox.

import { get } from "./api.js";
import { h, keyed } from "./dom.js";
import { clock, outcome } from "./format.js";
import { subscribe } from "./store.js";

const kinds = ["connection", "request", "lookup", "answer"];
const limit = 7;

/** @param {LogRecord} r */
function render(r) {
  const { word, tone } = outcome(r);
  return h("li", {}, h("code", {}, r.host || r.rule || "no name"),
    h("span", `state ${tone}`, word), h("span", "muted clip", r.sandbox_id), h("time", "muted", clock(r.time)));
}

export function recentActivity() {
  /** @type {LogRecord[]} */
  let records = [];
  const list = h("ul", { class: "rows", "data-empty": "No traffic yet." });
  const show = keyed(list, render, (r) => r.id);

  /** @param {LogRecord[]} more */
  function add(more) {
    const byId = new Map([...records, ...more].map((r) => [r.id, r]));
    records = [...byId.values()].sort((a, b) => Number(b.id) - Number(a.id)).slice(0, limit);
  }
  subscribe((event) => {
    if (event.type === "record" && kinds.includes(event.kind)) add([event]);
    // If this fails, the list still fills from events.
    if (event.type === "ready") get("log", { kind: kinds.join(), limit }).then((reply) => add(reply.records), () => {});
  });

  return {
    node: h("section", "card recent", h("header", {}, h("h2", {}, "Recent"), h("a", { href: "#/traffic" }, "All traffic")), list),
    update: () => show(records),
  };
}
