// What a prompt tells beside its question: a review's details, and its context.

import { h } from "./dom.js";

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
