// Signing in, by a one-time link or a pasted token, and out.

import { call, signIn, signOut, token, tokenKey } from "./api.js";
import { byId, setText } from "./dom.js";
import { connect, disconnect } from "./events.js";

/** @param {string} problem */
function show(problem = "") {
  byId("app").hidden = !token();
  byId("sign-in").hidden = Boolean(token());
  setText(byId("sign-in-problem"), problem);
  if (token()) connect();
  else disconnect();
}

/** Trades the address's code for the token. The code leaves the history first. */
async function redeem() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code === null) return false;
  history.replaceState(null, "", location.pathname);
  try {
    signIn((await call("POST", "session", { code }, "")).token);
    show();
  } catch (error) {
    show(/** @type {Error} */ (error).message);
  }
  return true;
}

/** @param {Event} event */
async function paste(event) {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (byId("token"));
  const value = input.value.trim();
  const wrong = "That is not this launcher's token.";
  if (!/^[\w.~-]+$/.test(value)) return show(wrong);
  try {
    await call("GET", "grants", undefined, value);
    signIn(value);
    /** @type {HTMLFormElement} */ (byId("sign-in")).reset();
    show();
  } catch (error) {
    const { status, message } = /** @type {import("./api.js").ApiError} */ (error);
    show(status === 401 || status === 403 ? wrong : message);
  }
}

export async function startSession() {
  byId("sign-in").addEventListener("submit", paste);
  byId("sign-out").addEventListener("click", () => signOut(""));
  addEventListener("signedout", (event) => show(/** @type {CustomEvent<string>} */ (event).detail));
  addEventListener("hashchange", redeem);
  // Another tab signed in or out.
  addEventListener("storage", (event) => (event.key === null || event.key === tokenKey) && show());
  if (!await redeem()) show();
}
