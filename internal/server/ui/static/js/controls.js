// Controls and feedback that the views share.

import { isSettled } from "./aim.js";
import { byId, h, icon } from "./dom.js";

let groups = 0;

/**
 * A row of radio buttons.
 * @template {string} V
 * @param {string} label
 * @param {[value: V, text: string, hint?: string][]} options
 * @param {(value: V) => unknown} change
 */
export function segmented(label, options, change) {
  const name = `choice-${groups++}`;
  const inputs = options.map(([value]) => h("input", { type: "radio", name, value, change: () => change(value) }));
  return {
    node: h("div", { class: "segmented", role: "radiogroup", "aria-label": label },
      ...options.map(([, text, title], i) => h("label", { title }, inputs[i], h("span", {}, text)))),
    /** @param {string} value */
    set(value) {
      for (const input of inputs) input.checked = input.value === value;
    },
  };
}

/** @param {string} label @param {string[][]} options values and their texts @param {() => unknown} [change] */
export function select(label, options, change) {
  return h("select", { "aria-label": label, change }, ...options.map(([value, text]) => h("option", { value }, text)));
}

/**
 * A button that acts once for one decision: not for the second half of a double click, nor while it
 * is at work or has just moved. If act resolves to true its row is about to go, and it stays off.
 * @param {import("./dom.js").Attributes} attributes
 * @param {string} text
 * @param {() => Promise<boolean | void>} act
 */
export function actionButton(attributes, text, act) {
  const button = h("button", attributes, text);
  button.addEventListener("click", async (event) => {
    if (event.detail > 1 || button.getAttribute("aria-disabled") === "true" || !isSettled(button)) return;
    button.setAttribute("aria-disabled", "true"); // unlike disabled, this keeps the focus
    if (await act() !== true) button.removeAttribute("aria-disabled");
  });
  return button;
}

/** @param {string} symbol @param {string} title @param {import("./dom.js").Child[]} text */
export function emptyState(symbol, title, ...text) {
  return h("div", "card empty", h("span", "halo", icon(symbol)), h("h2", {}, title), h("p", "muted", ...text));
}

/** @param {string} text @param {"note" | "error"} kind */
export function toast(text, kind = "note") {
  const all = byId("toasts");
  const node = h("p", `toast ${kind}`, text);
  all.replaceChildren(...[...all.children].filter((other) => other.textContent !== node.textContent).slice(-2), node);
  setTimeout(() => node.remove(), 8000);
}

/**
 * Shows a request's notes or its error, and resolves to whether it succeeded.
 * @param {Promise<{notes?: string[]}>} request
 */
export async function attempt(request) {
  try {
    for (const note of (await request).notes || []) toast(note);
    return true;
  } catch (error) {
    toast(/** @type {Error} */ (error).message, "error");
    return false;
  }
}

/**
 * Asks before a step that is hard to take back. Cancel has the focus.
 * @param {string} question
 * @param {string | Node} consequence
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(question, consequence, verb) {
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { class: "card", "aria-label": question }, h("h2", {}, question), h("div", "muted", consequence),
    h("div", "row",
      actionButton({ autofocus: true }, "Cancel", async () => dialog.close()),
      actionButton({ class: "danger" }, verb, async () => dialog.close("yes"))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}
