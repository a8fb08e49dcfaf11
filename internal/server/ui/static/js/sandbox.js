// One sandbox: its mode, grants, rules and open connections.

import { call, sandboxPath } from "./api.js";
import { attempt, confirmed, segmented } from "./controls.js";
import { fill, h, keyed, setText } from "./dom.js";
import { bytes, plural, protocol, span, target } from "./format.js";
import { grantsCard } from "./grants.js";
import { rulesCard } from "./rules.js";
import { grantsOf, now, state } from "./store.js";

const maxConnections = 100;
// A relay listens on the launcher's loopback, which a browser elsewhere does not share.
const isLocal = ["127.0.0.1", "[::1]", "localhost"].includes(location.hostname);

/** @param {Sandbox} s */
export function stateBadge(s) {
  const tone = s.state === "running" ? "allow" : ["stopped", "released"].includes(s.state) ? "muted" : "warn";
  return h("span", `state ${tone}`, s.state === "stopped" && s.exit_code !== undefined ? `exited ${s.exit_code}` : s.state);
}

/** @param {Sandbox} s */
function meaningOfMode(s) {
  if (s.mode === "isolated") return "Nothing gets out, whatever the rules and grants say.";
  if (s.mode === "open") return "Everything gets out, private networks included. TCP is logged.";
  return `Only what rules and grants allow gets out. ${s.approval === "prompt" ? "You are asked about the rest." : "The rest is refused."}`;
}

/** @param {LogRecord} c */
function connectionRow(c) {
  return h("li", {}, h("code", "grow", target(c)), c.protocol && h("span", "tag", protocol(c.protocol)),
    h("span", "muted figures", `↑ ${bytes(c.bytes_up)} · ↓ ${bytes(c.bytes_down)} · ${span(now() - Date.parse(c.time))}`));
}

/** @param {Sandbox} sandbox */
export function sandboxDetail(sandbox) {
  const { id, instance } = sandbox;
  let changingMode = false;

  /** @param {string} mode */
  async function setMode(mode) {
    changingMode = true;
    try {
      const sure = mode !== "open"
        || await confirmed(`Open ${id} to the network?`, "It will reach any host without asking, private networks included.", "Open it");
      if (sure) await attempt(call("PUT", `${sandboxPath(id)}/mode`, { mode }));
    } finally {
      changingMode = false;
    }
  }

  async function remove() {
    if (await confirmed(`Remove ${id}?`, "Its programs are stopped, and its files outside mounts are lost.", "Remove")) {
      await attempt(call("DELETE", sandboxPath(id)));
    }
  }

  async function visit() {
    const relay = call("POST", `${sandboxPath(id)}/relay`);
    if (await attempt(relay)) window.open((await relay).page, "_blank", "noopener,noreferrer");
  }

  async function start() {
    starter.disabled = true;
    await attempt(call("POST", `${sandboxPath(id)}/start`));
    starter.disabled = false;
  }

  const visitor = h("button", {
    class: "small", click: visit, title: "Opens the sandbox's own page, which runs in your browser and outside its network policy",
  });
  /** @type {HTMLButtonElement} */
  const starter = h("button", { class: "small", click: start }, "Start");
  const badge = h("span");
  const age = h("dd");
  const meaning = h("p", "muted");
  const modes = segmented("Mode", [["isolated", "Isolated"], ["allowlist", "Allowlist"], ["open", "Open"]], setMode);
  const grants = grantsCard("Grants");
  // An "always" grant can be revoked for one sandbox, and then only its policy tells.
  let revokedHere = new Set();
  const rules = rulesCard(id, (policy) => {
    const effective = new Set((policy.grants || []).map((g) => g.id));
    revokedHere = new Set(grantsOf(sandbox).filter((g) => g.scope === "always" && !effective.has(g.id)).map((g) => g.id));
  });
  const count = h("span", "muted");
  const connections = h("ul", { id: "connections", class: "rows", "data-empty": "None right now." });
  const showConnections = keyed(connections, connectionRow, (c) => c);
  const about = [["Image", sandbox.image], ["Command", (sandbox.command || []).join(" ")], ["Config", sandbox.config_path],
    ["Runtime", sandbox.runtime], ["Client", sandbox.client]];

  const node = h("div", "stack",
    h("section", "card",
      h("header", {}, h("h2", "name clip", id), badge,
        h("a", { class: "push", href: `#/traffic/${encodeURIComponent(id)}` }, "Traffic"), visitor, starter,
        h("button", { class: "small refuse", click: remove }, "Remove")),
      h("dl", "about",
        ...about.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, h("code", {}, value))] : [])),
        h("dt", {}, "Created"), age),
      h("div", "mode", modes.node, meaning)),
    grants.node,
    rules.node,
    h("section", "card", h("header", {}, h("h2", {}, "Open connections"), count), connections));

  /** @param {Sandbox} s */
  function update(s) {
    fill(badge, stateBadge(s));
    setText(visitor, s.aio ? "AIO page" : "API");
    visitor.hidden = !isLocal || s.state === "starting" || s.state === "stopped";
    starter.hidden = s.state !== "stopped" || s.foreground;
    setText(age, `${span(now() - Date.parse(s.created))} ago`);
    setText(meaning, meaningOfMode(s));
    if (!changingMode) modes.set(s.mode);
    grants.update(grantsOf(s).map((g) => ({ ...g, revokedHere: revokedHere.has(g.id) })));
    rules.update(s.revision);
    const open = state.connections.get(id) || [];
    showConnections(open.slice(0, maxConnections));
    setText(count, open.length > maxConnections ? `${maxConnections} of ${plural(open.length, "connection")}` : "");
  }

  return { instance, node, update };
}
