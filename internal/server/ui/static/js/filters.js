// The filters of the Traffic view. The address is their only state: #/traffic/SANDBOX?NAME=VALUE

import { select } from "./controls.js";
import { h, keyed, setText } from "./dom.js";
import { feed } from "./feed.js";
import { now, state } from "./store.js";

const traffic = "connection,request,lookup,packets";
const hour = 3600000;
const periods = new Map([["15m", hour / 4], ["1h", hour], ["", 24 * hour], ["7d", 7 * 24 * hour]]);

/** @typedef {{[name: string]: string}} Address */

/** @returns {Address} */
export function address() {
  const [, sandbox, search] = /^#\/traffic\/?([^?]*)\??(.*)/.exec(location.hash) || ["", "", ""];
  const empty = { host: "", verdict: "", kind: "", period: "", since: "", until: "", by: "", before: "" };
  return { ...empty, ...Object.fromEntries(new URLSearchParams(search)), sandbox };
}

/**
 * Returns the address with some values changed. It shows the newest records unless change says otherwise.
 * @param {Address} change
 */
export function linkTo(change) {
  const { sandbox, ...rest } = /** @type {Address} */ ({ ...address(), before: "", ...change });
  const search = new URLSearchParams(Object.entries(rest).filter(([, value]) => value));
  return `#/traffic${sandbox && `/${sandbox}`}?${search}`.replace(/\?$/, "");
}

/** @param {Address} change */
export function go(change) {
  location.hash = linkTo(change);
}

export const anyTime = { period: "all", since: "", until: "" };

/**
 * Returns the API's parameters for an address.
 * @param {Address} a
 */
export function queryOf({ sandbox, host, verdict, kind, period, since, until }) {
  const length = !since && !until && periods.get(period);
  const start = length ? new Date(now() - length).toISOString() : since;
  // Prompts and policy changes have verdicts too, but were not "refused".
  return { sandbox, host: host.trim(), verdict, kind: kind || (verdict && traffic), since: start, until };
}

/** @param {string} time */
function localMinute(time) {
  const date = new Date(time);
  return date.getTime() ? new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString().slice(0, 16) : "";
}

export function filters() {
  /** @type {string[]} */
  let logged = [];
  let typed = "";
  let shown = "";

  const sandbox = select("Sandbox", [], () => go({ sandbox: sandbox.value }));
  const showSandboxes = keyed(sandbox, (/** @type {string[]} */ [id, text]) => h("option", { value: id, disabled: id === "?" }, text));
  // It shows only when there are too many sandboxes to list.
  const prefix = h("input", { type: "search", hidden: true, placeholder: "Sandbox prefix", "aria-label": "Sandbox prefix",
    input: update });
  const names = feed("log/sandboxes", 5000, (/** @type {{ids: string[], more: boolean} | undefined} */ reply) => {
    logged = reply ? reply.ids : [];
    if (reply?.more) prefix.hidden = false;
    update();
  });
  const host = h("input", { type: "search", class: "host", placeholder: "Host, or host:port", "aria-label": "Filter by host", input() {
    // The letters of one search make one step back.
    const continued = location.hash === typed;
    typed = linkTo({ host: host.value });
    location[continued ? "replace" : "assign"](typed);
  } });
  const verdict = select("Verdict", [["", "Any verdict"], ["allow", "Allowed"], ["deny", "Refused"]], () => go({ verdict: verdict.value }));
  const kind = select("Kind", [
    ["", "Everything"], [traffic, "Traffic"], ["lookup", "Lookups"], ["prompt,answer", "Prompts"],
    ["policy", "Policy changes"], ["removal", "Removals"], ["gap", "Gaps"],
  ], () => go({ kind: kind.value }));
  const period = select("Period", [
    ["15m", "Last 15 minutes"], ["1h", "Last hour"], ["", "Last 24 hours"], ["7d", "Last 7 days"],
    ["all", "Any time"], ["range", "From, until…"],
  ], () => {
    const start = period.value === "range" ? queryOf(address()).since.replace(/:\d\d\.\d+Z$/, ":00Z") : "";
    go({ period: period.value, since: start, until: "" });
  });
  const [since, until] = ["since", "until"].map((name) => {
    /** @type {HTMLInputElement} */
    const input = h("input", { type: "datetime-local", name, max: "9999-12-31T23:59", change() {
      location.replace(linkTo({ period: "range", [name]: input.value && new Date(input.value).toISOString() }));
    } });
    return input;
  });
  const range = h("div", "range", h("label", {}, "From", since), h("label", {}, "until", until));
  const chosen = h("code", "muted");

  function update() {
    const a = address();
    const ids = [...new Set([a.sandbox, ...state.sandboxes.keys(), ...logged])].filter(Boolean).sort();
    const isGone = (/** @type {string} */ id) => state.online && !state.sandboxes.has(id);
    showSandboxes([["", "All sandboxes"], ...ids.filter((id) => !isGone(id)).map((id) => [id, id]),
      ...ids.filter(isGone).map((id) => [id, logged.includes(id) ? `${id} (removed)` : id]),
      ...names.alert.textContent ? [["?", "Removed sandboxes could not be listed"]] : []]);
    if (sandbox.value !== a.sandbox) sandbox.value = a.sandbox;
    names.update(`prefix ${prefix.value}`, { prefix: prefix.value.trim() });
    if (shown === location.hash) return;
    shown = location.hash;
    setText(chosen, a.sandbox);
    if (host.value !== a.host) host.value = a.host;
    verdict.value = a.verdict;
    kind.value = a.kind;
    period.value = a.since || a.until ? "range" : a.period;
    range.hidden = period.value !== "range";
    for (const input of [since, until]) if (input.value !== localMinute(a[input.name])) input.value = localMinute(a[input.name]);
  }

  return { node: h("div", "filters", sandbox, prefix, host, verdict, kind, period, range), chosen, update };
}
