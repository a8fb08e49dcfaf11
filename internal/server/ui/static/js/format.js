// Turns the API's values into words.

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  let unit = 0;
  for (; n >= 999.5 && unit < units.length - 1; unit++) n /= 1000;
  return `${unit > 0 && n < 9.95 ? Number(n.toFixed(1)) : Math.round(n)} ${units[unit]}`;
}

/** @param {number} ms */
export function span(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  return s < 86400 ? `${Math.floor(s / 3600)} h` : `${Math.floor(s / 86400)} d`;
}

/** @param {number} ms */
export function countdown(ms) {
  const s = Math.max(0, Math.ceil(ms / 1000));
  return `${Math.floor(s / 60)}:${String(s % 60).padStart(2, "0")}`;
}

/** @param {string | number} time @param {"short" | "medium"} timeStyle */
export function clock(time, timeStyle = "medium") {
  return new Date(time).toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
}

/** @param {string | number} time */
export function day(time) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString([], { year, month: "short", day: "numeric" });
}

/** @param {string | number} time */
export function moment(time) {
  return `${day(time)} ${clock(time)}`;
}

/** The titles of what traffic can be summed by. */
export const measures = new Map([["sent", "Sent"], ["received", "Received"], ["connections", "Connections"], ["refusals", "Refusals"]]);

/** @param {number} n @param {string} noun */
export function plural(n, noun) {
  return `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {{host: string, port: number}} to */
export function target({ host, port }) {
  if (!port) return host;
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** @param {string} name */
export function protocol(name) {
  return name === "h2c" ? "HTTP/2" : name.toUpperCase();
}

const reasons = new Map(Object.entries({
  address_literal: "an address, not a name",
  allow_rule: "allow rule",
  approval_timeout: "nobody answered in time",
  asked: "not on the allowlist",
  connection_reset: "ended in a reset",
  denied_by_user: "denied by a person",
  limit: "over a limit",
  not_listed: "not on the allowlist",
  quiet: "refused quietly",
  not_tcp: "not TCP",
  sandbox: "for this sandbox",
  temporary: "for a while",
}));

/** @param {string} word a record's reason or error */
export function reason(word) {
  return reasons.get(word) || word.replace(/_/g, " ");
}

/**
 * Says in a word what a record was, and in which colour to say it.
 * @param {LogRecord} r
 */
export function outcome(r) {
  if (r.kind === "prompt") return { word: "Asked", tone: "warn" };
  if (r.kind === "gap") return { word: "Gap", tone: "warn" };
  if (r.kind === "policy") return { word: "Policy", tone: "muted" };
  if (r.kind === "removal") return { word: "Removed", tone: "muted" };
  if (r.kind === "answer") return r.verdict === "allow" ? { word: "Approved", tone: "allow" } : { word: "Denied", tone: "deny" };
  if (r.verdict !== "allow") return { word: "Refused", tone: "deny" };
  if (r.flagged) return { word: "Flagged", tone: "deny" };
  if (r.error === "end_unknown") return { word: "Allowed", tone: "warn" };
  // Many programs end a finished exchange with a reset, and inside a stream the proxy cannot tell that from a failure.
  const answered = r.kind === "connection" && r.error === "connection_reset" && r.bytes_down > 0;
  if (r.error && !answered) return { word: r.error === "revoked" ? "Cut off" : "Failed", tone: "warn" };
  return { word: "Allowed", tone: "allow" };
}
