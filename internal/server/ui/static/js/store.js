// What the launcher has told the page, kept current by its events.

function blank() {
  return {
    /** @type {Map<string, Prompt>} */
    prompts: new Map(),
    /** @type {Map<string, Sandbox>} */
    sandboxes: new Map(),
    /** @type {Map<string, LogRecord[]>} */
    connections: new Map(),
    /** @type {Grant[]} */
    grants: [],
    /** @type {Answer[]} newest first */
    answers: [],
  };
}

// Whatever was fetched in an earlier session may be out of date. heard is when the launcher last spoke.
export const state = { ...blank(), online: false, session: 0, heard: 0 };

// A connection's opening events gather here, and replace the state at "ready".
let incoming = blank();
let skew = 0;

/** @type {((event: any) => void)[]} */
const listeners = [];

/**
 * Calls listener with each event from "ready" on, once the state reflects it, and with "offline".
 * @param {(event: any) => void} listener
 */
export function subscribe(listener) {
  listeners.push(listener);
}

/** The launcher's time, in milliseconds. */
export function now() {
  return Date.now() + skew;
}

/** @param {any} event from /v1/events, or {type: "offline"} */
export function apply(event) {
  const into = state.online ? state : incoming;
  if (event.now) skew = Date.parse(event.now) - Date.now();
  switch (event.type) {
    case "prompt": into.prompts.set(event.id, event); break;
    case "prompt_closed": into.prompts.delete(event.id); break;
    case "sandbox": into.sandboxes.set(event.id, event); break;
    case "sandbox_removed":
      into.sandboxes.delete(event.id);
      into.connections.delete(event.id);
      break;
    case "grants": into.grants = event.grants || []; break;
    case "answers": into.answers = event.answers || []; break;
    case "connections": into.connections.set(event.sandbox_id, event.connections || []); break;
    case "ready": Object.assign(state, incoming, { online: true, session: state.session + 1 }); break;
    case "offline":
      state.online = false;
      incoming = blank();
      break;
  }
  if (state.online) state.heard = Date.now();
  if (state.online || event.type === "offline") listeners.forEach((listener) => listener(event));
}
