// Sends answers, each with the version of the prompt that its row shows, and says why one did not count.

import { call } from "./api.js";
import { toast } from "./controls.js";
import { arrange, h } from "./dom.js";
import { previewed } from "./preview.js";

/** @typedef {import("./prompt.js").PromptRow} PromptRow */

/** Says why a key or click did nothing, or less than all. */
export const told = h("p", { id: "told", class: "toast", role: "status" });
/** @type {Map<object, Element>} */
const notes = new Map();
const maxNotes = 2;

/**
 * A note about a row or group outlasts keys for other things, which may come before it could be read.
 * @param {string} text empty to take the note back
 * @param {object} about a later note about the same takes its place
 */
export function tell(text, about = told) {
  notes.delete(about);
  if (text) {
    const note = h("span", {}, `${text} `); // a new node even for the same text, so that a screen reader says it again
    notes.set(about, note);
    setTimeout(() => notes.get(about) === note && tell("", about), 8000);
  }
  for (const old of [...notes.keys()].slice(0, -maxNotes)) notes.delete(old);
  arrange(told, [...notes.values()]);
}

/**
 * @param {PromptRow[]} rows of one sandbox
 * @param {boolean} allow
 * @param {Scope} scope
 * @param {boolean} asGroup the launcher then allows nothing that has a warning
 */
export async function send(rows, allow, scope, asGroup) {
  // Taken now, since the rows may be redrawn while the person reads a notice.
  const prompts = rows.map((row) => ({ id: row.shown.id, version: row.shown.version, rule: scope === "once" ? undefined : row.rule() }));
  const reason = allow ? undefined : rows[0].reason.value.trim() || undefined;
  const { sandbox_id, instance } = rows[0].shown;
  for (const row of rows) row.setSent(true);
  for (const rule of new Set(allow ? [] : prompts.map((prompt) => prompt.rule))) {
    if (rule && !await previewed({ action: "deny", sandbox_id, instance, rule, scope }, `Deny ${rule}?`, "Deny")) {
      for (const row of rows) row.setSent(false);
      return;
    }
  }
  /** @type {{error?: string}[]} */
  let results = [];
  try {
    const { id, version, rule } = prompts[0];
    if (asGroup) results = (await call("POST", "answers", { allow, scope, prompts })).results;
    else await call("POST", `prompts/${encodeURIComponent(id)}/answer`, { allow, scope, version, rule, reason });
  } catch (error) {
    results = rows.map(() => ({ error: /** @type {Error} */ (error).message }));
  }
  const failed = rows.filter((_, i) => results[i] && results[i].error);
  for (const row of failed) row.setSent(false);
  if (failed.length === 0) return;
  const others = failed.length > 1 ? ` and ${failed.length - 1} more` : "";
  toast(`${failed[0].shown.host}${others}: ${results[rows.indexOf(failed[0])].error}`, "error");
}
