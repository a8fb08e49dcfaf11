// What would become of a refused record now, by the launcher's own verdict, and a button that allows it.

import { call, callOn } from "./api.js";
import { attempt, toast } from "./controls.js";
import { fill, h } from "./dom.js";
import { state, subscribe } from "./store.js";

const maxQueries = 1000;
const maxPath = 1024;

/**
 * @typedef {object} Cell
 * @property {HTMLElement} node
 * @property {LogRecord} record
 * @property {string} asked the policy that it was last asked of
 * @property {string} shown the verdict that it shows
 * @property {string} [news] the verdict of the last record that showed its host's address
 */

/** @type {Set<Cell>} */
const cells = new Set();
let asking = false;

/** @param {LogRecord} r */
function policyOf(r) {
  const s = state.sandboxes.get(r.sandbox_id);
  return s ? `${state.session} ${s.instance} ${s.revision}` : "gone";
}

/** @param {LogRecord} r @param {Sandbox | undefined} sandbox */
function queryFor(r, sandbox) {
  return {
    sandbox_id: r.sandbox_id, instance: sandbox && sandbox.instance, record_id: r.id, reason: r.reason, host: r.host, port: r.port,
    method: r.method, path: r.path && r.path.slice(0, maxPath), address: r.address,
  };
}

/** @param {object[]} queries @returns {Promise<Verdict[]>} */
export async function verdicts(queries) {
  return (await call("POST", "verdicts", { queries })).verdicts;
}

/** @param {Verdict} v */
export function explanation(v) {
  const unresolved = v.unresolved && "no connection has shown its address yet, and a private one may be refused";
  return [v.why, v.caveat, unresolved, v.remedy].filter(Boolean).join("; ");
}

/**
 * How far a verdict of "allow" goes, as words to follow "allowed".
 * @param {Verdict} v
 */
export function extent(v) {
  return v.caveat ? " in part" : v.unresolved ? " by name" : "";
}

/** @param {LogRecord} r @param {Sandbox} sandbox @param {string} rule @param {HTMLButtonElement} button */
async function allow(r, sandbox, rule, button) {
  button.disabled = true;
  if (await attempt(callOn("POST", sandbox, "/allow", { rule }))) {
    const [v] = await verdicts([queryFor(r, sandbox)]).catch(() => []); // its cell will say that it does not know
    if (v && v.verdict === "allow") toast(`Allowed ${rule}${extent(v)} for ${sandbox.id}.`);
    else if (v && v.verdict !== "unknown") toast(`${rule} is still refused: ${v.why}.`);
  }
  button.disabled = false;
}

/** @param {Cell} cell @param {Verdict} v @param {Sandbox | undefined} sandbox */
function show(cell, v, sandbox) {
  if (cell.shown === JSON.stringify(v)) return;
  cell.shown = JSON.stringify(v);
  const rule = v.allow_rule;
  const title = explanation(v);
  const click = () => toast(title); // a finger gets no tooltip
  if (v.verdict === "unknown" || !sandbox) {
    fill(cell.node);
  } else if (rule) {
    const button = h("button", { class: "small accept", title: `Allow ${rule} for this sandbox. Now, ${v.why}.` }, "Allow");
    button.addEventListener("click", (event) => event.detail < 2 && allow(cell.record, sandbox, rule, button));
    fill(cell.node, button);
  } else if (v.verdict === "allow") {
    fill(cell.node, h("span", { class: "granted", title, click }, `Now allowed${extent(v)}`));
  } else {
    fill(cell.node, h("span", { class: "muted", title, click }, v.verdict === "ask" ? "Would be asked" : "Still refused"));
  }
}

/** Brings the cells that are due up to date, and resolves to how long to pause before the next round. */
async function ask() {
  for (const cell of cells) if (!cell.node.isConnected && !cell.node.closest("[data-view]")) cells.delete(cell);
  const due = [...cells].filter((cell) => cell.node.isConnected && cell.asked !== policyOf(cell.record)).slice(0, maxQueries);
  if (!state.online || due.length === 0) return Infinity;
  const sandboxes = due.map((cell) => state.sandboxes.get(cell.record.sandbox_id));
  for (const cell of due) cell.asked = policyOf(cell.record);
  try {
    const all = await verdicts(due.map((cell, i) => queryFor(cell.record, sandboxes[i])));
    due.forEach((cell, i) => show(cell, all[i], sandboxes[i]));
    return 0;
  } catch (error) {
    for (const cell of due) {
      cell.asked = cell.shown = "";
      fill(cell.node, h("span", { class: "warn", title: /** @type {Error} */ (error).message }, "Not known"));
    }
    return 3000;
  }
}

// One round runs at a time, so that an older verdict never replaces a newer one.
function askSoon(pause = 20) {
  if (asking) return;
  asking = true;
  setTimeout(() => ask().then((next) => {
    asking = false;
    if (next !== Infinity) askSoon(next);
  }), pause);
}

subscribe((event) => {
  // Only a connection shows what address an allowed name has.
  const news = event.type === "record" && event.address ? event.verdict : "";
  for (const cell of news ? cells : []) {
    const due = cell.record.host === event.host && cell.record.sandbox_id === event.sandbox_id && cell.news !== news;
    if (due) Object.assign(cell, { news, asked: "" });
  }
  if (news || ["sandbox", "sandbox_removed", "ready"].includes(event.type)) askSoon();
});
addEventListener("hashchange", () => askSoon());

/**
 * Returns an element that keeps itself up to date. It stays empty unless r is refused traffic.
 * Put it in the page at once: one that is in no view is forgotten.
 * @param {LogRecord} r
 */
export function allowCell(r) {
  const node = h("span", "now");
  if (r.verdict === "deny" && ["connection", "request", "lookup"].includes(r.kind)) {
    cells.add({ node, record: r, asked: "", shown: "" });
    askSoon();
  }
  return node;
}
