// What a prompt tells beside its question: a review's details, and its context.

import { fill, h } from "./dom.js";

/** @param {Prompt} prompt @param {Fact["role"]} role */
export function factsOf({ facts = [] }, role) {
  return facts.filter((fact) => fact.role === role);
}

/** @param {Fact[]} facts */
export function drawFacts(facts) {
  return facts.flatMap(({ label, text }, i) => [
    h("dt", { class: i > 0 && facts[i - 1].label === label ? "again" : "" }, label),
    h("dd", {}, h("bdi", {}, text)),
  ]);
}

/** A prompt's context. It may come late, so until it is opened it takes one line, whatever it holds. */
export class Context {
  /** @param {boolean} open */
  constructor(open) {
    this.line = h("span", "line");
    this.list = h("dl", "details");
    this.node = h("details", "context", h("summary", {}, "Context", this.line), this.list);
    this.node.open = open;
    this.shown = "";
  }

  /** @param {Prompt} prompt */
  show(prompt) {
    const facts = factsOf(prompt, "context");
    if (JSON.stringify(facts) === this.shown) return;
    this.shown = JSON.stringify(facts);
    fill(this.line, ...facts.flatMap(({ label, text }) => [h("span", {}, label), h("bdi", {}, text)]));
    fill(this.list, ...drawFacts(facts));
  }
}
