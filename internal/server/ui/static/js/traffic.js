// The totals by host, their chart and the log, for the view that the address names.

import { guardMoves, isSettled, watchAim } from "./aim.js";
import { chart } from "./chart.js";
import { fill, h, keyed, setText } from "./dom.js";
import { feed } from "./feed.js";
import { address, anyTime, filters, go, linkTo, queryOf } from "./filters.js";
import { bytes, moment } from "./format.js";
import { endOf, recordRow } from "./record.js";
import { totals } from "./totals.js";

const pageSize = 100;

/** @param {import("./filters.js").Address} a */
const measureOf = (a) => a.by || (a.verdict === "deny" || a.kind === "lookup" ? "refusals" : "sent");

/** The id before which each older page starts. */
const pages = () => address().before.split(",").filter(Boolean);

/**
 * Returns a function that says whether someone is about to use a row of body.
 * @param {HTMLElement} body
 */
function watchUse(body) {
  const isAimedAt = watchAim(body);
  return () => isAimedAt() || body.querySelector(":focus-visible") !== null;
}

/**
 * Tells of connections that began before the period and ended in it or later, since a sandbox could hide
 * an upload in one. A record is written at its end, so these are the newest that began before.
 * @param {() => boolean} isHeld
 */
function earlierNote(isHeld) {
  const node = h("p", "problem earlier");
  let start = 0;
  const log = feed("log", 2000, (/** @type {RecordList | undefined} */ reply) => {
    const lasting = (reply?.records || [])
      .filter((r) => ["connection", "request"].includes(r.kind) && r.verdict === "allow" && endOf(r) >= start);
    if (lasting.length === 0) return fill(node);
    const top = lasting.reduce((a, b) => b.bytes_up > a.bytes_up ? b : a);
    const since = new Date(Math.min(...lasting.map((r) => Date.parse(r.time)))).toISOString();
    return fill(node, "These totals leave out connections that began earlier and lasted into the period. ",
      `One sent ${bytes(top.bytes_up)} to ${top.host}. `, h("a", { href: linkTo({ period: "range", since }) }, "Include them"));
  }, isHeld);

  /** @param {string} view @param {ReturnType<typeof queryOf>} query */
  function update(view, query) {
    start = Date.parse(query.since) || 0;
    const until = new Date(start).toISOString();
    log.update(view, { ...query, kind: query.kind || "connection,request", since: "", until, limit: pageSize });
  }

  return { node, alert: log.alert, update };
}

/** @param {() => boolean} isPaused */
function hostsCard(isPaused) {
  const bars = chart();
  const table = totals(bars.paint);
  const isUsed = watchUse(table.body);
  const incomplete = h("p", "problem");
  const sums = feed("log/totals", 2000, table.draw, () => isPaused() || isUsed());
  const steps = feed("log/chart", 3000, (/** @type {LogChart | undefined} */ reply) => {
    bars.draw(reply, measureOf(address()));
    table.decorate();
  }, isPaused);
  const gaps = feed("log", 5000, (/** @type {RecordList | undefined} */ reply) => {
    const all = reply ? [...reply.records, ...reply.unstored_gaps || []] : [];
    if (all.length === 0) return fill(incomplete);
    const from = moment(Math.min(...all.map((gap) => Date.parse(gap.time))));
    return fill(incomplete, `Records between ${from} and ${moment(Math.max(...all.map(endOf)))} may be missing from these totals. `,
      h("a", { href: linkTo({ kind: "gap", host: "", verdict: "" }) }, "Show the gaps"));
  });
  const earlier = earlierNote(() => isPaused() || isUsed());
  bars.node.prepend(steps.alert);

  /** @param {import("./filters.js").Address} a */
  function update(a) {
    const by = measureOf(a);
    const query = { ...queryOf(a), by };
    const view = JSON.stringify({ ...a, before: "" });
    table.markSort(by);
    sums.update(view, query);
    steps.update(view, query);
    earlier.update(view, queryOf(a));
    gaps.update(view, { sandbox: a.sandbox, since: query.since, until: query.until, kind: "gap", limit: 1000 });
  }

  const node = h("section", "card hosts", h("header", {}, h("h2", {}, "By host"), sums.badge), sums.alert, gaps.alert, incomplete,
    earlier.alert, earlier.node, h("div", "halves", table.node, bars.node));
  return { node, update };
}

/** @param {() => boolean} isPaused */
function logCard(isPaused) {
  /** @type {LogRecord[]} */
  let records = [];
  const body = h("tbody");
  const show = keyed(body, recordRow, (r) => `${r.id} ${r.time} ${r.count}`);
  const isUsed = watchUse(body);
  // A button that has just moved may not be the one that was meant.
  body.addEventListener("click", (event) => isSettled(/** @type {Element} */ (event.target)) || event.stopPropagation(), true);
  const note = h("p", "muted note");
  const newer = h("button", { class: "small", click: () => turnTo(pages().slice(0, -1)) }, "Newer");
  const older = h("button", { class: "small", click: () => turnTo([...pages(), String(records[records.length - 1].id)]) }, "Older");
  const log = feed("log", 700, (/** @type {RecordList | undefined} */ reply) => {
    records = reply ? reply.records : [];
    guardMoves([...body.querySelectorAll("tr:has(button)")], () => show(records));
    const { since, until } = queryOf(address());
    const wider = (since || until) && h("a", { href: linkTo(anyTime) }, "Look at any time");
    if (!reply || records.length > 0) fill(note);
    else if (!note.firstChild) fill(note, "Nothing in the log matches. ", wider);
    newer.disabled = pages().length === 0;
    older.disabled = records.length < pageSize;
  }, () => isPaused() || isUsed() || pages().length > 0);
  const node = h("section", "card records", h("header", {}, h("h2", {}, "Log"), log.badge), log.alert,
    h("table", { id: "log" },
      h("thead", {}, h("tr", {}, ...["Time", "Verdict", "Sandbox", "Destination", "Why", "Bytes"].map((name) => h("th", {}, name)))), body),
    note, h("footer", {}, newer, older));

  /** @param {string[]} path */
  function turnTo(path) {
    go({ before: path.join(",") });
    node.scrollIntoView();
  }

  /** @param {import("./filters.js").Address} a */
  function update(a) {
    log.update(JSON.stringify({ ...a, by: "" }), { ...queryOf(a), before: pages().pop() || "", limit: pageSize });
  }

  return { node, update };
}

/** @returns {View} */
export function trafficView() {
  let paused = false;
  const controls = filters();
  const cards = [hostsCard(() => paused), logCard(() => paused)];
  const pause = h("button", { class: "small", click() {
    paused = !paused;
    update();
  } });

  function update() {
    setText(pause, paused ? "Resume" : "Pause");
    controls.update();
    for (const card of cards) card.update(address());
  }

  const node = h("div", "traffic", h("div", "title", h("h1", {}, "Traffic"), controls.chosen, pause),
    h("div", "stack", controls.node, ...cards.map((card) => card.node)));
  return { node, update };
}
