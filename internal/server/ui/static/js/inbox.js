// The inbox. While someone may be aiming at it, the list only grows at its end
// and a closed prompt keeps its place; it is tidied once they have moved away.

import { guardMoves, unsettle, watchAim } from "./aim.js";
import { emptyState } from "./controls.js";
import { arrange, h, setText } from "./dom.js";
import { plural } from "./format.js";
import { Group, groupKey } from "./group.js";
import { keyLegend, listenForKeys } from "./keys.js";
import { PromptRow } from "./prompt.js";
import { recentActivity } from "./recent.js";
import { state, subscribe } from "./store.js";

// How long an outcome stays to be read.
const linger = 2500;
// A pointer left on the list must not let it grow without end. Past this many rows, new prompts wait.
const maxRows = 600;

/** @returns {View} */
export function inboxView() {
  /** @type {Group[]} */
  let groups = [];
  /** @type {Map<string, PromptRow>} */
  const rows = new Map();

  const list = h("div", { id: "prompts", class: "stack" });
  const summary = h("p", "muted");
  const clear = h("button", { class: "small", click: () => tidy(0) }, "Tidy up");
  const empty = emptyState("check", "Nothing is waiting",
    "When a sandbox tries a host that no rule covers, its connection is held and the question appears here.");
  const recent = recentActivity();
  const node = h("div", "inbox",
    h("div", "title", h("h1", {}, "Inbox"), summary, clear),
    h("div", {}, list, empty),
    h("aside", "stack", recent.node, keyLegend()));
  const isAimedAt = watchAim(list);

  subscribe((event) => {
    if (event.type === "prompt_closed") {
      const row = rows.get(event.id);
      if (row) row.close(event);
    } else if (event.type === "ready") {
      for (const [id, row] of rows) if (!row.closure && !state.prompts.has(id)) row.close({ id, outcome: "withdrawn" });
    }
  });
  listenForKeys(node, () => groups, () => tidy(0));
  node.addEventListener("change", draw);
  document.addEventListener("visibilitychange", () => unsettle(list));

  /** Appends the prompts that have no row. One whose group is not the last starts another. */
  function admit() {
    for (const [id, prompt] of state.prompts) {
      // A closed row with this id gives way at the next tidying.
      if (rows.has(id) || rows.size >= maxRows) continue;
      if (groups.length === 0 || groups[groups.length - 1].key !== groupKey(prompt)) groups.push(new Group(prompt));
      const row = new PromptRow(prompt);
      rows.set(id, row);
      groups[groups.length - 1].rows.push(row);
    }
  }

  /** @param {PromptRow} row @param {number} age */
  function isSpent(row, age) {
    return Boolean(row.closure) && performance.now() - row.closedAt >= age;
  }

  /** @param {number} age */
  function isUntidy(age) {
    return new Set(groups.map((group) => group.key)).size < groups.length
      || [...rows.values()].some((row) => isSpent(row, age) || row.hasNewAdvice());
  }

  /**
   * Joins groups that belong together, and drops the rows closed at least age ago.
   * @param {number} age
   */
  function tidy(age) {
    const focused = document.activeElement;
    guardMoves(groups.flatMap((group) => [group.head, ...group.rows.map((row) => row.node)]), () => {
      /** @type {Map<string, Group>} */
      const joined = new Map();
      for (const group of groups) {
        const first = joined.get(group.key) || group;
        joined.set(group.key, first);
        for (const row of group.rows.splice(0)) {
          if (isSpent(row, age)) rows.delete(row.prompt.id);
          else first.rows.push(row);
          if (row.hasNewAdvice()) row.drawAdvice();
        }
      }
      groups = [...joined.values()].filter((group) => group.rows.length > 0);
      draw();
    });
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  }

  function draw() {
    for (const group of groups) group.update();
    arrange(list, groups.map((group) => group.node));
    empty.hidden = groups.length > 0 || !state.online;
    clear.classList.toggle("unused", !isUntidy(0));
    const held = [...state.prompts.values()].reduce((sum, prompt) => sum + prompt.waiting, 0);
    setText(summary, state.prompts.size ? `${plural(state.prompts.size, "prompt")} · ${held} held` : "");
  }

  function update() {
    admit();
    draw();
    const noButtons = groups.every((group) => group.open().length === 0);
    if (isUntidy(linger) && (noButtons || !isAimedAt())) tidy(linger);
    recent.update();
  }

  return {
    node,
    update,
    enter() {
      admit();
      tidy(0);
      unsettle(list);
    },
  };
}
