// Keeps a part of the page filled from a route, and says how current it is.

import { get } from "./api.js";
import { h, setText } from "./dom.js";
import { clock } from "./format.js";
import { state } from "./store.js";

// A reply that takes longer than this, in milliseconds, leaves what is shown out of date.
const patience = 10000;

/**
 * @template T
 * @param {string} path below /v1/
 * @param {number} period the least pause between requests, in milliseconds
 * @param {(reply: T | undefined) => void} show gets undefined as soon as what it shows is of another view
 * @param {() => boolean} isHeld while this holds, only a new view is shown
 */
export function feed(path, period, show, isHeld = () => false) {
  const badge = h("span", "state push");
  const alert = h("p", { class: "problem", role: "alert" });
  let view = "";
  /** @type {{[name: string]: string | number}} */
  let query = {};
  let problem = "";
  let shownAt = 0;
  let askedAt = 0;
  let next = 0;

  async function load() {
    const asked = view;
    askedAt = Date.now();
    try {
      const reply = await get(path, query);
      if (asked === view && !(shownAt && isHeld())) {
        show(reply);
        shownAt = Date.now();
      }
      problem = "";
    } catch (error) {
      if (asked === view) problem = /** @type {Error} */ (error).message;
    }
    // A slow view must leave the launcher time for other work.
    if (asked === view) next = Date.now() + Math.max(period, Math.min(4 * (Date.now() - askedAt), 30000));
    askedAt = 0;
    update(view, query);
  }

  /** @returns {[word: string, tone: string, why?: string]} */
  function status() {
    const slow = askedAt && Date.now() - askedAt > patience ? "The launcher is slow to answer." : "";
    const why = state.online ? problem || slow : "The launcher does not answer.";
    if (why && shownAt) return ["Stale", "warn", `As of ${clock(shownAt)}. ${why}`];
    if (why) return ["Not loaded", "deny", `Not loaded. ${why}`];
    // A request that is long overdue follows a time in which the part was out of sight.
    if (!shownAt || askedAt - next > patience) return ["Loading", "muted"];
    return isHeld() ? ["Paused", "muted"] : ["Live", "allow"];
  }

  /**
   * @param {string} name of the view, which stays the same while a period moves with the clock
   * @param {typeof query} wanted
   */
  function update(name, wanted) {
    query = wanted;
    if (name !== view) {
      [view, problem, shownAt, next] = [name, "", 0, 0];
      show(undefined);
    }
    if (state.online && !document.hidden && !askedAt && Date.now() >= next && (!shownAt || problem || !isHeld())) load();
    const [word, tone, why = ""] = status();
    badge.className = `state push ${tone}`;
    setText(badge, word);
    setText(alert, why);
  }

  return { badge, alert, update };
}
