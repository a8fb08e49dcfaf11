// The latest answers, from this page or anywhere else.

import { h, keyed } from "./dom.js";
import { moment, target } from "./format.js";
import { scopeName } from "./scope.js";
import { state } from "./store.js";

const limit = 30;
const outcomes = { allowed: ["Allowed", "allow"], denied: ["Denied", "deny"], withdrawn: ["No longer asked", "muted"] };

/**
 * Says what became of a prompt: the outcome, its scope and wildcard, and who decided.
 * @param {Closure} closure
 */
export function describeAnswer({ outcome, scope, temporary_seconds: seconds, rule, by }) {
  const [word, tone] = outcomes[outcome] || outcomes.withdrawn;
  return [
    h("span", `state ${tone}`, word),
    scope && h("span", {}, scopeName(scope, seconds)),
    rule && rule.startsWith("*") && h("span", {}, "all of ", h("code", {}, rule)),
    by && h("span", "muted", `by ${by}`),
  ];
}

/** @param {Answer} answer */
function render(answer) {
  const { method, path = "", sandbox_id, time } = answer;
  return h("li", {},
    h("code", {}, method && `${method} `, target(answer), path),
    answer.summary && h("p", {}, answer.summary),
    h("p", {}, ...describeAnswer(answer)),
    h("p", "muted", h("span", "clip grow", sandbox_id), h("time", { datetime: time }, moment(time))));
}

export function recentAnswers() {
  const list = h("ul", { class: "rows", "data-empty": "No answers yet." });
  const show = keyed(list, render);
  return {
    node: h("section", "card recent", h("header", {}, h("h2", {}, "Recent"), h("a", { href: "#/traffic" }, "All traffic")), list),
    update: () => show(state.answers.slice(0, limit)),
  };
}
