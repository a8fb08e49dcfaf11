// The prompts of one sandbox for one registrable domain.

import { unsettle } from "./aim.js";
import { send, tell } from "./answer.js";
import { arrange, h, icon, setText } from "./dom.js";
import { narrowest, scopeControl } from "./scope.js";
import { isOnScreen } from "./sight.js";
import { state } from "./store.js";

/** @typedef {import("./prompt.js").PromptRow} PromptRow */

/** @param {Prompt} prompt */
export function groupKey(prompt) {
  return `${prompt.sandbox_id} ${prompt.instance} ${prompt.kind ? prompt.id : prompt.advice.domain}`; // a review stands alone
}

/**
 * Says why an answer for its group leaves an open row out, if it does.
 * @param {PromptRow} row
 * @param {boolean} allow
 * @param {Scope} scope
 */
function whyLeftOut(row, allow, scope) {
  if (!state.online || !state.prompts.has(row.shown.id)) return "reconnecting";
  if (allow && row.shown.advice.warnings.length > 0) return "with a warning";
  if ((row.hasOwnScope && row.scope !== scope) || (row.rule() && scope === "once")) return "set to another scope";
  return row.isRead() ? "" : "not yet seen";
}

export class Group {
  /** @param {Prompt} prompt its first @param {Scope} chosen */
  constructor(prompt, chosen) {
    this.key = groupKey(prompt);
    /** @type {PromptRow[]} */
    this.rows = [];
    /** What the person last chose for the whole group, and new rows start with. */
    this.chosen = chosen;
    /** The scope of an answer for the group. It is never wider than an open row's, and only the person widens it. */
    this.scope = chosen;

    this.list = h("ul", { scopechosen: () => this.follow() });
    this.drawnFrom = prompt;
    this.scopes = this.drawScopes();
    this.deny = h("button", { class: "small refuse", click: () => this.answer(false) });
    this.allow = h("button", { class: "small accept", click: () => this.answer(true) });
    this.bulk = h("div", "bulk", this.scopes.node, this.deny, this.allow);
    this.head = h("header", {},
      h("h2", {}, prompt.advice.domain),
      h("a", { class: "from", href: `#/sandboxes/${encodeURIComponent(prompt.sandbox_id)}`, title: "The sandbox that asks" },
        icon("box"), h("span", {}, prompt.sandbox_id)),
      this.bulk);
    this.node = h("section", { class: "card group single", "data-domain": prompt.advice.domain }, this.head, this.list);
  }

  drawScopes() {
    return scopeControl("How long an answer for the group lasts", this.drawnFrom, (scope) => this.choose(scope));
  }

  open() {
    return this.rows.filter((row) => row.isOpen());
  }

  /** @param {Scope} scope */
  choose(scope) {
    this.chosen = this.scope = scope;
    for (const row of this.open()) {
      row.hasOwnScope = false;
      row.setScope(scope);
    }
    this.update();
  }

  follow() {
    this.scope = narrowest(...this.open().map((row) => row.scope)) || this.scope;
    this.update();
  }

  /** On a narrow screen the group's controls take room, so they come and go only when the list is tidied. */
  needsFitting() {
    return this.rows.length > 1 && !this.bulk.offsetParent;
  }

  fit() {
    this.node.classList.toggle("single", this.rows.length < 2);
  }

  /** Says whether a key or click may act on the group, and tells the person if it may not. */
  isUsable() {
    if (this.open().length === 0) tell("This group is answered already.", this);
    else if (this.rows.length < 2) return this.rows[0].isUsable();
    else if (isOnScreen(this.scopes.node)) return true;
    else if (this.needsFitting()) tell("Nothing was done: the group's scope is not shown. Tidy up first, with t.", this);
    else {
      this.head.scrollIntoView({ block: "center" });
      unsettle(this.node.parentElement || this.node);
      tell("Nothing was done: the group's scope was not on screen. Check it, and try again.", this);
    }
    return false;
  }

  /** @param {boolean} allow */
  answer(allow) {
    if (!this.isUsable()) return;
    const open = this.open();
    const reasons = open.map((row) => whyLeftOut(row, allow, this.scope));
    const covered = open.filter((_, i) => !reasons[i]);
    const left = [...new Set(reasons)].filter(Boolean).map((why) => `${reasons.filter((other) => other === why).length} ${why}`);
    const verb = allow ? "Allowing" : "Denying";
    tell(left.length > 0 ? `${verb} ${covered.length} of ${open.length}. Left open: ${left.join(", ")}.` : "", this);
    if (covered.length > 0) send(covered, allow, this.scope, true);
  }

  update() {
    arrange(this.list, this.rows.map((row) => row.node));
    for (const row of this.rows) row.update();
    const open = this.open();
    // With one row, that row's control is the only one shown.
    if (this.rows.length === 1) this.scope = this.rows[0].scope;
    else this.scope = narrowest(this.scope, ...open.map((row) => row.scope));
    const current = open.find((row) => state.prompts.has(row.shown.id));
    if (current && current.shown.temporary_seconds !== this.drawnFrom.temporary_seconds) {
      const old = this.scopes.node;
      this.drawnFrom = current.shown;
      this.scopes = this.drawScopes();
      old.replaceWith(this.scopes.node);
    }
    this.scopes.set(this.scope);
    this.bulk.classList.toggle("unused", this.rows.length < 2 || open.length === 0);
    // Controls that already show stay if the screen narrows.
    if (this.rows.length > 1 && this.bulk.offsetParent) this.fit();
    const [allowed, denied] = [true, false].map((allow) => open.filter((row) => !whyLeftOut(row, allow, this.scope)).length);
    setText(this.allow, allowed === open.length ? "Allow all" : `Allow ${allowed} of ${open.length}`);
    setText(this.deny, denied === open.length ? "Deny the rest" : `Deny ${denied} of ${open.length}`);
  }
}
