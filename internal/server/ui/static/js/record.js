// One record of the log, as a table row.

import { h } from "./dom.js";
import { bytes, clock, day, moment, outcome, plural, protocol, reason, span, target } from "./format.js";
import { allowCell } from "./verdicts.js";

// For these, the detail only repeats the reason.
const terse = ["not_listed", "awaiting_approval", "approval_timeout", "denied_by_user", "connection_reset"];

const removals = new Map(Object.entries({
  requested: "on request",
  owner_left: "its run or session had ended",
  idle: "idle for too long",
  evicted: "its place was needed",
  create_failed: "its creation failed",
  unused: "never given to anyone",
  missing: "deleted through the engine",
}));

/** @param {LogRecord} r */
export function endOf(r) {
  return Date.parse(r.time) + (r.duration_ms || 0);
}

/** @param {unknown[]} parts @param {string} between */
const join = (parts, between) => parts.filter(Boolean).join(between);

/**
 * Returns what r is about and why, each as a line and a smaller one.
 * @param {LogRecord} r
 */
function describe(r) {
  if (r.kind === "gap") {
    const missing = r.count ? `${plural(r.count, "record")} missing` : "Records may be missing";
    return [missing, `until ${moment(endOf(r))}`, r.detail || reason(r.reason)];
  }
  const by = r.by && `by ${r.by}`;
  if (r.kind === "removal") {
    return ["The sandbox was deleted", r.path, removals.get(r.reason) || reason(r.reason), join([r.detail, by], " · ")];
  }
  const isTerse = !r.flagged && (terse.includes(r.error || r.reason) || r.kind === "prompt" || r.kind === "answer");
  return [
    h("code", { title: r.address }, r.host ? target(r) : r.rule),
    join([
      r.kind === "lookup" ? `DNS ${r.protocol || ""}` : r.method || protocol(r.protocol || ""), r.path, r.status && `→ ${r.status}`,
      r.count && `× ${r.count}`, Number(r.duration_ms) >= 1000 && `for ${span(Number(r.duration_ms))}`,
    ], " "),
    join([reason(r.error || r.reason), !["", r.host, target(r)].includes(r.rule) && r.host && r.rule], " · "),
    join([!isTerse && r.detail, by], " · "),
  ];
}

/** @param {LogRecord} r */
export function recordRow(r) {
  const { word, tone } = outcome(r);
  const [where, what, why, more] = describe(r);
  return h("tr", { class: r.flagged && "flagged", "data-host": r.host, "data-kind": r.kind },
    h("td", "when muted figures", h("time", { datetime: r.time }, clock(r.time), h("small", {}, day(r.time)))),
    h("td", "verdict", h("span", `state ${tone}`, word)),
    h("td", "who", r.sandbox_id),
    h("td", "where", where, what && h("small", "muted", what)),
    h("td", "why", r.flagged && h("b", "deny", "A secret's placeholder was sent where the secret may not go."),
      why, more && h("small", "muted", more)),
    h("td", "size muted figures", r.bytes_up + r.bytes_down > 0 && `↑ ${bytes(r.bytes_up)} ↓ ${bytes(r.bytes_down)}`, allowCell(r)));
}
