// A sandbox's grants and rules, a page at a time as the launcher lists them, and a form that allows another host.

import { guardMoves, unsettle } from "./aim.js";
import { callOn, get, sandboxPath } from "./api.js";
import { attempt, select } from "./controls.js";
import { fill, h, keyed, setText } from "./dom.js";
import { grantButtons, grantTerms, revokeButton, showTimeLeft } from "./grants.js";
import { scopeName } from "./scope.js";
import { state } from "./store.js";
import { explanation, extent, verdicts } from "./verdicts.js";

const pageSize = 25;
const retryPause = 3000;

/** Each kind's label, its colour, and what it means if the label does not say. */
const kinds = new Map(Object.entries({
  allow: ["Allow", "allow"],
  deny: ["Deny", "deny"],
  request: ["Request", "warn", "The host takes only the requests that are listed or granted"],
  git: ["Git", "warn", "It may be fetched; other writes to its forge are refused or asked about"],
  secret: ["Secret", "warn", "The proxy adds its value to requests to this host"],
  private: ["Private", "allow", "An allowed name may resolve to this range"],
  address: ["Address", "allow", "Reached without a name"],
  host_port: ["Host port", "allow", "Of the launcher's machine"],
  quiet: ["Quiet", "muted", "Refused without asking, unless something allows it"],
}));

const verdictWords = {
  allow: ["Allowed", "allow"], ask: ["Would be asked", "warn"], deny: ["Refused", "deny"], unknown: ["Not known", "muted"],
};

/** @param {Origin[]} origins */
function originWords(origins) {
  // The file's whole path stands at the top of the page.
  const known = origins.filter((o) => o.kind !== "unknown").map((o) => `${o.kind} ${String(o.name).split("/").pop()}`);
  return known.length > 0 ? `From ${known.join(" and ")}` : "Origin unknown: an earlier version made this sandbox";
}

/** @param {Sandbox} sandbox @param {string} [source] of a grant, since a project also has its config file's denials */
function sharersOf(sandbox, source) {
  return sandbox.client ? "this client" : sandbox.project && source !== sandbox.config_path ? "this project" : "this config file";
}

/** @param {Sandbox} sandbox @param {Rule} r */
function render(sandbox, r) {
  const [label, tone, meaning] = r.revoked ? ["Revoked", "muted"] : kinds.get(r.kind) || [r.kind, "muted"];
  const buttons = r.grant
    ? grantButtons(r.grant, Boolean(r.revoked), sandbox)
    : [r.kind === "allow" && !r.revoked && revokeButton(sandbox, "Revoke", r.rule, { rule: r.rule, exact: true })];
  return h("li", { class: r.revoked && "revoked", "data-rule": r.rule, "data-kind": r.grant ? "grant" : r.kind },
    h("span", `state lead ${r.note ? "warn" : tone}`, label),
    h("div", "grow", h("code", {}, r.rule),
      h("small", "muted", meaning && `${meaning} · `,
        ...(r.grant ? grantTerms(r.grant, sharersOf(sandbox, r.grant.source)) : [originWords(r.origins)])),
      r.note && h("small", "warn", `But ${r.note}.`)),
    h("div", "row", ...buttons));
}

/**
 * Resolves to the launcher's verdict on a search that names a host, as a line of text.
 * @param {Sandbox} s @param {string} search
 */
async function verdictOn(s, search) {
  const [, host, port = "443"] = /^([^\s*:/@]+\.[^\s*:/@.]+)(?::([1-9]\d{0,4}))?$/.exec(search) || [];
  if (!host || Number(port) > 65535) return [];
  const [v] = await verdicts([{ sandbox_id: s.id, instance: s.instance, host, port: Number(port) }]);
  const [word, tone] = verdictWords[v.verdict];
  return [h("span", `state ${tone}`, word + extent(v)), " ", h("code", {}, `${host}:${port}`), ` (${explanation(v)})`];
}

/** @param {Sandbox} sandbox */
function allowForm(sandbox) {
  let seconds = 0;
  const host = h("input", {
    class: "grow", placeholder: "example.org or *.example.org:22", "aria-label": "Rule to allow",
    required: true, autocapitalize: "off", spellcheck: "false",
  });
  const always = `Always, for ${sharersOf(sandbox)}`;
  const scope = select("How long it lasts", [["sandbox", "This sandbox"], ["temporary", ""], ["always", always]]);
  const button = h("button", "primary", "Allow");
  const form = h("form", "add", host, scope, button);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    button.disabled = true; // which stops Enter too
    const grant = { rule: host.value.trim(), scope: scope.value, temporary_seconds: seconds };
    if (await attempt(callOn("POST", sandbox, "/allow", grant))) form.reset();
    button.disabled = false;
  });
  return {
    node: form,
    /** @param {Sandbox} latest */
    update(latest) {
      seconds = latest.temporary_seconds || 0;
      setText(scope.options[1], `For ${scopeName("temporary", seconds)}`);
    },
  };
}

/** @param {Sandbox} sandbox */
export function rulesCard(sandbox) {
  let { revision } = sandbox;
  let offset = 0;
  let loaded = "";
  let loading = false;
  let retryAt = 0;

  const form = allowForm(sandbox);
  const list = h("ul", { class: "rows", "data-empty": "Loading…" });
  const show = keyed(list, (/** @type {Rule} */ r) => render(sandbox, r));
  const problem = h("p", { class: "notice deny", role: "alert" });
  const verdict = h("p", { class: "notice lookup", role: "status" });
  const count = h("span", "muted figures grow");
  const previous = h("button", { class: "small", click: () => turnTo(Math.max(0, offset - pageSize)) }, "Previous");
  const next = h("button", { class: "small", click: () => turnTo(offset + pageSize) }, "Next");
  const pager = h("div", { class: "pager", hidden: true }, count, previous, next);
  const search = h("input", {
    type: "search", class: "push", placeholder: "Search", "aria-label": "Find a rule or a grant", maxlength: 250,
    autocapitalize: "off", spellcheck: "false", input: () => turnTo(0),
  });

  /** @param {number} first */
  function turnTo(first) {
    offset = first;
    retryAt = 0;
    refresh();
  }

  /** @param {{rules: Rule[], matched: number, total: number}} page @param {import("./dom.js").Child[]} line */
  function draw({ rules, matched, total }, line) {
    if (rules.length === 0 && offset > 0) return turnTo(Math.max(0, Math.ceil(matched / pageSize) - 1) * pageSize);
    const before = [...list.children];
    guardMoves(before, () => {
      fill(problem);
      fill(verdict, ...line);
      show(rules);
    });
    // A new row may have taken the place of the one that was aimed at.
    if (before.length > 0) [...list.children].filter((row) => !before.includes(row)).forEach(unsettle);
    showTimeLeft(list);
    list.dataset.empty = total > 0 ? "No rule or grant matches." : "No rules.";
    pager.hidden = matched <= pageSize;
    setText(count, `${(offset + 1).toLocaleString()}–${(offset + rules.length).toLocaleString()} of ${matched.toLocaleString()}`);
    previous.disabled = offset === 0;
    next.disabled = offset + pageSize >= matched;
  }

  /**
   * Rows of another search or an older policy must not pass for the present ones.
   * @param {Error} error
   */
  function fail(error) {
    setText(problem, `The rules could not be loaded, and will be tried again. ${error.message}`);
    fill(verdict);
    show([]);
    delete list.dataset.empty;
    pager.hidden = true;
    loaded = "";
    retryAt = Date.now() + retryPause;
  }

  const wanted = () => JSON.stringify([state.session, revision, search.value.trim(), offset]);

  function refresh() {
    const asked = wanted();
    list.setAttribute("aria-busy", String(asked !== loaded));
    if (asked === loaded || loading || Date.now() < retryAt) return;
    loading = true;
    const q = search.value.trim();
    const query = { instance: sandbox.instance, q, offset, limit: pageSize };
    Promise.all([get(`${sandboxPath(sandbox.id)}/rules`, query), verdictOn(sandbox, q)])
      .then(([page, line]) => {
        if (asked !== wanted()) return;
        loaded = asked;
        draw(page, line);
      })
      .catch(fail)
      .finally(() => {
        loading = false;
        refresh();
      });
  }

  return {
    node: h("section", "card rules",
      h("header", {}, h("h2", {}, "Rules and grants"), search), form.node, problem, verdict, list, pager),
    /** @param {Sandbox} latest */
    update(latest) {
      revision = latest.revision;
      form.update(latest);
      refresh();
      showTimeLeft(list);
    },
  };
}
