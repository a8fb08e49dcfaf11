// How long an answer lasts.

import { segmented } from "./controls.js";

/** @type {Scope[]} from the narrowest to the widest */
export const scopes = ["once", "temporary", "sandbox", "always"];

/** @param {Scope[]} some */
export function narrowest(...some) {
  return scopes[Math.min(...some.map((scope) => scopes.indexOf(scope)))];
}

/** @param {Scope} scope @param {number} seconds of a temporary one */
export function scopeName(scope, seconds = 0) {
  if (scope !== "temporary") return { once: "Once", sandbox: "This sandbox", always: "Always" }[scope];
  if (seconds % 60) return `${seconds} s`;
  return seconds % 3600 ? `${seconds / 60} min` : `${seconds / 3600} h`;
}

/**
 * Radio buttons, and not a menu, in which a letter would choose a scope.
 * @param {string} label
 * @param {Prompt} prompt
 * @param {(scope: Scope) => void} change
 */
export function scopeControl(label, prompt, change) {
  const hints = {
    once: "The connections now held; if there are none, the next one",
    temporary: "This sandbox, for a while",
    sandbox: "Until this sandbox is removed",
    always: prompt.source ? `Every sandbox from ${prompt.source}` : "Every sandbox that is run without a config file",
  };
  return segmented(label, scopes.map((scope) => [scope, scopeName(scope, prompt.temporary_seconds), hints[scope]]), change);
}
