// The prompts of one sandbox for one registrable domain.

import { isSettled } from "./aim.js";
import { select } from "./controls.js";
import { arrange, h, icon } from "./dom.js";
import { scopes } from "./prompt.js";

/** @param {Prompt} prompt */
export function groupKey(prompt) {
  return `${prompt.sandbox_id} ${prompt.advice.domain}`;
}

export class Group {
  /** @param {Prompt} prompt its first */
  constructor(prompt) {
    this.key = groupKey(prompt);
    /** @type {import("./prompt.js").PromptRow[]} */
    this.rows = [];
    this.list = h("ul");
    this.scope = select("How long the answers in this group last", scopes(prompt), () => {
      for (const row of this.open()) row.setScope(/** @type {Scope} */ (this.scope.value));
    });
    this.bulk = h("div", "bulk", this.scope,
      h("button", { class: "small refuse", click: () => this.answer(false) }, "Deny the rest"),
      h("button", { class: "small accept", click: () => this.answer(true) }, "Allow all"));
    this.head = h("header", {},
      h("h2", {}, prompt.advice.domain),
      h("a", { class: "from", href: `#/sandboxes/${encodeURIComponent(prompt.sandbox_id)}`, title: "The sandbox that asks" },
        icon("box"), h("span", {}, prompt.sandbox_id)),
      this.bulk);
    this.node = h("section", { class: "card group", "data-domain": prompt.advice.domain }, this.head, this.list);
  }

  open() {
    return this.rows.filter((row) => !row.closure);
  }

  /**
   * Answers each row as it is set. One that has only just come refuses, and stays open.
   * @param {boolean} allow
   */
  answer(allow) {
    if (isSettled(this.head)) for (const row of this.open()) row.answer(allow);
  }

  update() {
    arrange(this.list, this.rows.map((row) => row.node));
    const open = this.open();
    this.bulk.classList.toggle("unused", this.rows.length < 2 || open.length === 0);
    // Blank while the rows differ, so that it never misstates what the buttons do.
    const scope = open.length > 0 && open.every((row) => row.scope === open[0].scope) ? open[0].scope : "";
    if (this.scope.value !== scope) this.scope.value = scope;
    for (const row of open) row.update();
  }
}
