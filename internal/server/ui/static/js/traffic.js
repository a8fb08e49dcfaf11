// The chart and the log. Events only say when to read the log again, since a
// flood skips some of them.

import { guardMoves, watchAim } from "./aim.js";
import { get } from "./api.js";
import { chart } from "./chart.js";
import { segmented, select } from "./controls.js";
import { h, keyed, setText } from "./dom.js";
import { offerFor, recordRow } from "./record.js";
import { state, subscribe } from "./store.js";

const pageSize = 100;
const trafficKinds = "connection,request,lookup,packets,gap";

/**
 * Returns a function that loads at most once in every period, or at once if forced. Only the latest reply is used.
 * @template T
 * @param {number} period
 * @param {() => Promise<T>} load
 * @param {(reply: T) => void} use
 * @param {(error: Error) => void} fail
 */
function loader(period, load, use, fail) {
  let latest = 0;
  let next = 0;
  return (force = false) => {
    if (!state.online || (!force && performance.now() < next)) return;
    const mine = ++latest;
    next = Infinity;
    load().then((reply) => mine === latest && use(reply), fail).finally(() => {
      if (mine === latest) next = performance.now() + period;
    });
  };
}

/** @returns {View} */
export function trafficView() {
  /** @type {LogRecord[]} */
  let records = [];
  /** @type {number[]} the id before which each older page starts */
  let pages = [];
  let stale = true;
  let asked = true;
  let paused = false;
  let seconds = 900;
  let routed = "";

  const sandbox = select("Sandbox", [], reset);
  const showSandboxes = keyed(sandbox, (/** @type {string} */ id) => h("option", { value: id }, id || "All sandboxes"));
  const host = h("input", { type: "search", class: "grow", placeholder: "Filter by host", "aria-label": "Filter by host", input: reset });
  const verdict = select("Verdict", [["", "Any verdict"], ["allow", "Allowed"], ["deny", "Refused"]], reset);
  const kind = select("Kind", [
    ["", "Everything"], [trafficKinds, "Traffic"], ["lookup", "Lookups"],
    ["prompt,answer", "Prompts"], ["policy", "Policy changes"],
  ], reset);
  const period = segmented("Period", [["900", "15 min"], ["3600", "1 h"], ["86400", "24 h"]], (value) => {
    seconds = Number(value);
    loadChart(true);
  });
  period.set(String(seconds));
  const bars = chart((name) => {
    host.value = name;
    reset();
  });

  const body = h("tbody");
  const show = keyed(body, recordRow, (r) => `${r.id} ${offerFor(r)}`);
  const isAimedAt = watchAim(body);
  const note = h("p", "muted note");
  const live = h("span", "state push");
  const pause = h("button", { class: "small", click: () => { paused = !paused; draw(); } });
  const newer = h("button", { class: "small", click: () => turnTo(pages.slice(0, -1)) }, "Newer");
  const older = h("button", { class: "small", click: () => turnTo([...pages, Number(records[records.length - 1].id)]) }, "Older");
  const log = h("section", "card",
    h("header", {}, h("h2", {}, "Log"), live, pause),
    h("div", "filters", host, verdict, kind),
    h("table", { id: "log" },
      h("thead", {}, h("tr", {}, ...["Time", "Verdict", "Sandbox", "Destination", "Why", "Bytes"].map((name) => h("th", {}, name)))), body),
    note,
    h("footer", {}, newer, older));
  const node = h("div", "traffic", h("div", "title", h("h1", {}, "Traffic"), sandbox),
    h("div", "stack", h("section", "card", h("header", {}, h("h2", {}, "Bytes by host"), period.node), bars.node), log));

  const isHeld = () => paused || pages.length > 0 || isAimedAt() || body.querySelector(":focus-visible") !== null;
  /** @param {Error} error */
  function fail(error) {
    stale = true;
    setText(note, error.message);
  }
  const loadChart = loader(3000, () => get("traffic", { sandbox: sandbox.value, seconds }), (reply) => bars.draw(reply, seconds), fail);
  const loadLog = loader(700, () => {
    stale = false;
    return get("log", {
      sandbox: sandbox.value, host: hostText(), verdict: verdict.value, kind: kinds(), before: pages[pages.length - 1], limit: pageSize,
    });
  }, (reply) => {
    // The pointer may have arrived while the request was under way.
    if (!asked && isHeld()) {
      stale = true;
      return;
    }
    asked = false;
    records = reply.records;
    setText(note, records.length > 0 ? "" : "Nothing in the log matches.");
    draw();
  }, fail);

  // Prompts and policy changes have verdicts too, but were not "refused".
  function kinds() {
    return kind.value || (verdict.value && trafficKinds);
  }

  function hostText() {
    return host.value.trim().toLowerCase();
  }

  /** @param {LogRecord} r */
  function matches(r) {
    return [r.sandbox_id, ""].includes(sandbox.value) && [r.verdict, ""].includes(verdict.value)
      && r.host.includes(hostText()) && (!kinds() || kinds().split(",").includes(r.kind));
  }
  subscribe((event) => {
    if (event.type === "ready" || event.type === "ping" || (event.type === "record" && matches(event))) stale = true;
  });

  /** @param {number[]} path */
  function turnTo(path) {
    if (path.length !== pages.length) log.scrollIntoView();
    pages = path;
    asked = true;
    loadLog(true);
  }

  function reset() {
    pages = [];
    turnTo(pages);
    loadChart(true);
  }

  function draw() {
    guardMoves([...body.querySelectorAll("tr:has(button)")], () => show(records));
    const flowing = state.online && !isHeld();
    live.className = `state push ${flowing ? "allow" : "muted"}`;
    setText(live, flowing ? "Live" : "Paused");
    setText(pause, paused ? "Resume" : "Pause");
    newer.disabled = pages.length === 0;
    older.disabled = records.length < pageSize;
  }

  /** @param {string} id of the sandbox that the address names */
  function update(id) {
    showSandboxes([...new Set(["", id, sandbox.value, ...state.sandboxes.keys(), ...records.map((r) => r.sandbox_id)])].sort());
    if (id !== routed) {
      sandbox.value = routed = id;
      reset();
    }
    draw();
    if (document.hidden) return;
    loadChart();
    if (stale && (asked || !isHeld())) loadLog();
  }

  return { node, update };
}
