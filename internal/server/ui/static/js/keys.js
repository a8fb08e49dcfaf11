// The inbox's keys. They act on the prompt that has the focus, and only the
// person moves the focus, so a key cannot land on a prompt that just arrived.
// A key that does nothing says why.

import { tell } from "./answer.js";
import { h } from "./dom.js";
import { scopes } from "./scope.js";

/** @typedef {import("./prompt.js").PromptRow} PromptRow */
/** @typedef {import("./group.js").Group} Group */

// For this long j and k still stop at a row that someone else has closed: it is the one that the person meant.
const justClosed = 1500;

// Left to the browser, these would change the scope whose button has the focus.
const arrows = new Map([["ArrowDown", "j"], ["ArrowUp", "k"]]);

/**
 * Says whether the browser would go round from Once to Always, or press a button again and again.
 * @param {KeyboardEvent} event
 */
function isUnsafe({ key, repeat, target }) {
  return (key === "ArrowLeft" && /** @type {Element} */ (target).matches("[value=once]")) || (key === "Enter" && repeat);
}

const legend = [
  ["j k", "Next, previous prompt"],
  ["a d", "Allow, deny"],
  ["1 2 3 4", "How long it lasts"],
  ["w", "Use the wildcard"],
  ["A D", "Allow all, deny the rest"],
  ["t", "Tidy up"],
];

export function keyLegend() {
  return h("section", "card keys", h("header", {}, h("h2", {}, "Keys")),
    h("dl", {}, ...legend.flatMap(([keys, what]) => [
      h("dt", {}, what), h("dd", {}, ...keys.split(" ").map((key) => h("kbd", {}, key))),
    ])));
}

export class Keys {
  /**
   * @param {HTMLElement} list keys count only while it is in the page
   * @param {() => Group[]} groups
   * @param {() => void} tidy
   */
  constructor(list, groups, tidy) {
    this.groups = groups;
    this.tidy = tidy;
    /**
     * The row that has the focus, or else the row after which the focus was last.
     * @type {PromptRow | undefined}
     */
    this.place = undefined;
    list.addEventListener("focusin", () => {
      const rows = this.rows();
      const { row, group } = this.focused();
      if (group) this.place = row || rows[rows.indexOf(group.rows[0]) - 1];
    });
    document.addEventListener("keydown", (event) => {
      if (!list.offsetParent || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.target instanceof Element && event.target.matches(".reason")) return;
      const inList = list.contains(document.activeElement);
      if (inList && isUnsafe(event)) return event.preventDefault();
      // Shift decides, so that Caps Lock cannot turn one answer into many.
      const key = (inList && arrows.get(event.key)) || event.key.toLowerCase();
      if (!/^[\p{L}\d]$/u.test(key)) return;
      event.preventDefault();
      tell("");
      if (document.querySelector("dialog[open]")) tell("Nothing was done: a question is open.");
      else if (key === "j" || key === "k") this.move(key === "j");
      else if (key === "t") this.tidy();
      else if (!/[adw1-4]/.test(key)) tell("That key does nothing here.");
      else if (event.repeat) tell("A key that is held down counts once.");
      else this.act(key, event.shiftKey);
    });
  }

  rows() {
    return this.groups().flatMap((group) => group.rows);
  }

  focused() {
    const has = (/** @type {{node: Node}} */ { node }) => node.contains(document.activeElement);
    return { row: this.rows().find(has), group: this.groups().find(has) };
  }

  /**
   * Keeps the place when rows are about to go.
   * @param {(row: PromptRow) => boolean} goes
   */
  leave(goes) {
    const rows = this.rows();
    if (this.place) this.place = rows.slice(0, rows.indexOf(this.place) + 1).reverse().find((row) => !goes(row));
  }

  /** @param {boolean} down */
  move(down) {
    const rows = this.rows();
    const at = this.place ? rows.indexOf(this.place) : -1;
    const ahead = down ? rows.slice(at + 1) : rows.slice(0, this.focused().row ? at : at + 1).reverse();
    const next = ahead.find((row) => !row.sent && (!row.closure || performance.now() - row.closedAt < justClosed));
    if (!next) return tell(`There is no open prompt ${down ? "below" : "above"}.`);
    next.node.focus({ preventScroll: true });
    next.node.scrollIntoView({ block: "nearest" });
    next.reveal("center");
  }

  /** @param {string} key @param {boolean} shift */
  act(key, shift) {
    const { row, group } = this.focused();
    const answers = key === "a" || key === "d";
    const scope = scopes[Number(key) - 1];
    // A digit among the group's own controls sets the group's scope.
    const whom = (answers && shift) || (scope && !row) ? group : row;
    if (!whom) tell("No prompt is chosen. Choose one with j or k.");
    else if (answers) whom.answer(key === "a");
    else if (!whom.isUsable()) return;
    else if (scope) whom.choose(scope);
    else if (!row || !row.shown.advice.wildcard) tell("This prompt has no wildcard.");
    else if (row.scope === "once") tell("Once covers only the name that was asked for. Choose a longer scope first.");
    else row.wildcard.click();
  }
}
