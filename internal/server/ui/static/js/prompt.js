// One prompt in the inbox. It is drawn anew, and must be read anew, whenever its version changes.

import { unsettle } from "./aim.js";
import { send, tell } from "./answer.js";
import { fill, h, icon, plain, setText } from "./dom.js";
import { Context, drawFacts, factsOf } from "./facts.js";
import { countdown, plural, protocol, span } from "./format.js";
import { describeAnswer } from "./recent.js";
import { scopeControl, scopeName } from "./scope.js";
import { canFit, isOnScreen, Reading } from "./sight.js";
import { now, state } from "./store.js";

/** @type {Record<string, string>} */
const reviews = { upload: "Upload limit reached", push: "Git push", hosted: "Hosted tool" };

/** @param {Prompt} prompt */
function drawName({ host, port, method, path, advice, kind }) {
  return h("h3", "host",
    kind && h("span", "review", reviews[kind] || kind),
    method && h("b", {}, `${method} `),
    host.slice(0, host.length - advice.domain.length),
    h("span", "owner", h("b", {}, advice.domain), h("span", "muted", `:${port}`)),
    path && h("span", {}, path),
    advice.unicode && h("span", "unicode", "reads as ", h("bdi", {}, advice.unicode)));
}

export class PromptRow {
  /** @param {Prompt} prompt @param {Scope} scope */
  constructor(prompt, scope) {
    /** The prompt as it was drawn, which is what an answer names. */
    this.shown = prompt;
    this.scope = scope;
    /** Whether the person chose the scope for this row alone. */
    this.hasOwnScope = false;
    /** @type {Closure | undefined} */
    this.closure = undefined;
    this.closedAt = 0;
    /** Whether this page's answer is on its way, or has been taken. */
    this.sent = false;

    this.node = h("li", { class: "prompt", tabindex: -1, "data-host": prompt.host });
    this.facts = { protocol: h("span", "tag"), waiting: h("span"), left: h("span", "left") };
    this.result = h("p", { class: "result", role: "status" });
    this.wildcard = h("input", { type: "checkbox", change: () => this.reveal("nearest") });
    // A hundred characters are never more bytes than the launcher takes.
    this.reason = h("input", {
      class: "reason", type: "text", maxlength: 100, placeholder: "Reason for a no (optional)", "aria-label": "Reason for a no",
    });
    this.context = new Context(state.prompts.size === 1);
    this.parts = this.draw();
    this.update();
  }

  draw() {
    const { kind, advice: { wildcard } } = this.shown;
    // A review's heading and details say what its warning is there to say.
    const warnings = kind ? [] : this.shown.advice.warnings;
    const details = h("dl", "details", ...drawFacts(factsOf(this.shown, "essential")));
    const name = drawName(this.shown);
    const warned = h("ul", "warnings", ...warnings.map((w) => h("li", { "data-kind": w.kind }, icon("warning"), h("span", {}, w.message))));
    const scopes = scopeControl("How long the answer lasts", this.shown, (scope) => this.choose(scope));
    const widen = wildcard && h("label", { class: "wildcard", title: `Answer for every name that ${wildcard} covers` },
      this.wildcard, h("span", {}, "All of ", h("code", {}, wildcard)));
    const suspect = warnings.some((w) => w.kind === "lookalike");
    this.keepFocus();
    fill(this.node,
      h("div", "prompt-head", name, h("p", "facts", ...Object.values(this.facts))),
      warned,
      details,
      h("dl", "details further", ...drawFacts(factsOf(this.shown, "further"))),
      h("div", "answer",
        h("div", "choices", kind ? this.reason : scopes.node, widen,
          h("div", "verdicts",
            h("button", { class: suspect ? "danger" : "refuse", click: () => this.answer(false) }, "Deny"),
            h("button", { class: suspect ? "accept" : "primary", click: () => this.answer(true) }, "Allow"))),
        this.result),
      this.context.node);
    unsettle(this.node);
    const question = [name, ...(warnings.length > 0 ? [warned] : []), ...details.querySelectorAll("dd")];
    const choices = [kind ? this.reason : scopes.node, ...(widen ? [widen] : [])];
    return { scopes, question, choices, reading: new Reading([...question, ...choices]) };
  }

  /** Moves the focus from a control that is about to go to the row itself. */
  keepFocus() {
    if (this.node.contains(document.activeElement)) this.node.focus({ preventScroll: true });
  }

  /** Brings the row up to date with what the launcher has said. */
  update() {
    const { id, sandbox_id, version, advice } = this.shown;
    const prompt = state.prompts.get(id);
    const sandbox = state.sandboxes.get(sandbox_id);
    const answer = state.answers.find((a) => a.id === id);
    if (prompt) {
      this.setClosure(undefined);
      if (prompt.version !== version) {
        if (prompt.advice.wildcard !== advice.wildcard) this.wildcard.checked = false;
        this.shown = prompt;
        this.parts = this.draw();
      }
      this.showFacts(prompt);
      this.context.show(prompt);
    } else if (answer || (this.closure && this.closure.outcome !== "withdrawn")) {
      this.setClosure(answer || this.closure);
    } else if (sandbox && sandbox.state === "reconnecting") {
      this.setClosure(undefined);
      setText(this.facts.waiting, "");
      setText(this.facts.left, "its sandbox is reconnecting");
    } else {
      this.setClosure({ id, outcome: "withdrawn" });
    }
    this.setScope(this.scope);
    this.node.classList.toggle("unread", !this.closure && !this.isRead());
  }

  /** @param {Prompt} prompt */
  showFacts(prompt) {
    const { deadline, waiting, attempts } = prompt;
    const left = deadline ? Date.parse(deadline) - now() : 0;
    setText(this.facts.protocol, protocol(prompt.protocol || "tcp"));
    setText(this.facts.waiting, deadline ? `${waiting} waiting` : plural(attempts, "attempt"));
    setText(this.facts.left, deadline ? `${countdown(left)} left` : `${prompt.program_left ? "the program gave up; " : ""}needs a retry`);
    this.facts.left.classList.toggle("deny", Boolean(deadline) && left < 10000);
    this.facts.left.title = `First asked ${span(now() - Date.parse(prompt.created))} ago`;
  }

  /**
   * Covers the buttons with the outcome, or uncovers them for a prompt that is back.
   * @param {Closure | undefined} closure
   */
  setClosure(closure) {
    if (JSON.stringify(closure) === JSON.stringify(this.closure)) return;
    if (!this.closure) this.closedAt = performance.now();
    this.closure = closure;
    this.keepFocus();
    fill(this.result, ...(closure ? describeAnswer(closure) : []));
    this.node.classList.toggle("closed", Boolean(closure));
    if (!closure) this.parts.reading.restart();
  }

  /** @param {Scope} scope */
  setScope(scope) {
    if (this.shown.kind) scope = "once";
    this.scope = scope;
    this.parts.scopes.set(scope);
    this.wildcard.disabled = scope === "once";
    if (this.wildcard.disabled) this.wildcard.checked = false;
    const { host, port, method, path, advice, sandbox_id, temporary_seconds: seconds } = this.shown;
    const label = [this.shown.summary, `${host}, port ${port}`, method && `${method} ${path}`, `asked by ${sandbox_id}`,
      ...advice.warnings.map((w) => w.message), scopeName(scope, seconds), this.rule()];
    this.node.setAttribute("aria-label", plain(label.filter(Boolean).join(", ")));
  }

  /**
   * Sets the scope at the person's word, and lets the group follow.
   * @param {Scope} scope
   */
  choose(scope) {
    if (this.shown.kind) return tell("An answer to this prompt covers only what is shown.", this);
    this.hasOwnScope = true;
    this.setScope(scope);
    this.node.dispatchEvent(new CustomEvent("scopechosen", { bubbles: true }));
  }

  rule() {
    return this.wildcard.checked ? this.shown.advice.wildcard : undefined;
  }

  /** @param {boolean} sent */
  setSent(sent) {
    this.sent = sent;
    this.node.setAttribute("aria-busy", String(sent));
  }

  isOpen() {
    return !this.closure && !this.sent;
  }

  isRead() {
    return this.parts.reading.isDone();
  }

  /** A row that is taller than the screen counts once it has been read, while its choices show. */
  isOnScreen() {
    return this.parts.choices.every(isOnScreen) && (this.parts.question.every(isOnScreen) || (!canFit(this.node) && this.isRead()));
  }

  /** @param {ScrollLogicalPosition} block */
  reveal(block) {
    if (this.isOnScreen()) return;
    this.node.scrollIntoView({ block });
    unsettle(this.node.closest("#prompts") || this.node);
  }

  /** Says whether a key or click may act on the row, and tells the person if it may not. */
  isUsable() {
    if (!this.isOpen()) {
      const withdrawn = this.closure && this.closure.outcome === "withdrawn";
      tell(`${this.shown.host} ${withdrawn ? "is no longer asked" : "is answered already"}.`, this);
    } else if (!this.isOnScreen()) {
      this.reveal("center");
      if (canFit(this.node)) this.parts.reading.restart();
      this.update();
      tell(`Nothing was done: ${this.shown.host} was not wholly on screen. Read it, and try again.`, this);
    } else {
      return true;
    }
    return false;
  }

  /**
   * A denial lets nothing out, so it does not wait for the row to be read.
   * @param {boolean} allow
   */
  answer(allow) {
    if (!this.isUsable()) return;
    if (!state.online || !state.prompts.has(this.shown.id)) {
      tell(`Nothing was done: ${state.online ? "the sandbox" : "the page"} is reconnecting.`, this);
    } else if (allow && !this.isRead()) {
      tell(`Nothing was done: ${this.shown.host} had only just appeared or changed. Read it, and try again.`, this);
    } else {
      tell("", this);
      send([this], allow, this.scope, false);
    }
  }
}
