// Asks the launcher what else a change would do, and the person whether to go on.

import { call } from "./api.js";
import { attempt, confirmed } from "./controls.js";
import { h } from "./dom.js";

/**
 * Resolves to whether to make the change. One that does only what its row says needs no dialog.
 * @param {Change} change
 * @param {string} question
 * @param {string} verb
 */
export async function previewed(change, question, verb) {
  const request = call("POST", "preview", change);
  if (!await attempt(request)) return false;
  /** @type {Preview} */
  const { effects, more } = await request;
  if (effects.length === 0) return true;
  const list = h("ul", "effects", ...effects.map((e) => h("li", { "data-kind": e.kind }, e.message)),
    more ? h("li", {}, `And ${more.toLocaleString()} more.`) : undefined);
  return confirmed(question, list, verb);
}
