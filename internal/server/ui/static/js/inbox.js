// The inbox. While someone may be aiming at it, with a pointer or the keys, the list only grows
// at its end and a closed prompt keeps its place; it is tidied once they have moved away.

import { guardClicks, guardMoves, unsettle, watchAim } from "./aim.js";
import { tell, told } from "./answer.js";
import { emptyState } from "./controls.js";
import { arrange, h, setText } from "./dom.js";
import { plural } from "./format.js";
import { Group, groupKey } from "./group.js";
import { keyLegend, Keys } from "./keys.js";
import { PromptRow } from "./prompt.js";
import { recentAnswers } from "./recent.js";
import { narrowest } from "./scope.js";
import { watchReadings } from "./sight.js";
import { state, subscribe } from "./store.js";

// How long an outcome stays to be read.
const linger = 2500;
// At this many rows the list is tidied whoever aims at it, and further prompts wait for room.
const maxRows = 600;

/** @returns {View} */
export function inboxView() {
  /** @type {Group[]} */
  let groups = [];
  /** @type {Map<string, PromptRow>} */
  const rows = new Map();

  const list = h("div", { id: "prompts", class: "stack", tabindex: -1, change: () => draw() });
  const summary = h("p", "muted");
  const clear = h("button", { class: "small", click: () => tidy(0) }, "Tidy up");
  const empty = emptyState("check", "Nothing is waiting",
    "When a sandbox tries a host that no rule covers, its connection is held and the question appears here.");
  const recent = recentAnswers();
  const node = h("div", "inbox",
    h("div", "title", h("h1", {}, "Inbox"), summary, clear),
    h("div", {}, list, empty, told),
    h("aside", "stack", recent.node, keyLegend()));
  const isAimedAt = watchAim(list);
  const keys = new Keys(list, () => groups, () => tidy(0));
  // Offline, the page is dimmed and partly covered.
  const unread = () => (node.isConnected && state.online ? [...rows.values()] : []).filter((row) => !row.closure && !row.isRead());
  const startLooking = watchReadings(() => unread().map((row) => row.parts.reading), draw);

  subscribe((event) => {
    const closed = event.type === "prompt_closed" && rows.get(event.id);
    if (closed) closed.setClosure(event);
    // An answer that a restart lost leaves its prompt waiting.
    if (event.type === "ready") for (const [id, row] of rows) if (state.prompts.has(id)) row.setSent(false);
  });
  guardClicks(list, () => tell("Nothing was done: that had only just appeared or moved. Try again."));
  document.addEventListener("visibilitychange", () => unsettle(list));

  /** Appends the prompts that have no row. One whose group is not the last starts another. */
  function admit() {
    for (const [id, prompt] of state.prompts) {
      if (rows.has(id) || rows.size >= maxRows) continue;
      const key = groupKey(prompt);
      const kin = groups.filter((group) => group.key === key).pop();
      if (!kin || kin !== groups[groups.length - 1]) groups.push(new Group(prompt, kin ? kin.chosen : "sandbox"));
      const group = groups[groups.length - 1];
      const row = new PromptRow(prompt, group.chosen);
      rows.set(id, row);
      group.rows.push(row);
    }
  }

  /** @param {PromptRow} row @param {number} age */
  function isSpent(row, age) {
    return Boolean(row.closure) && performance.now() - row.closedAt >= age;
  }

  /** @param {number} age */
  function isUntidy(age) {
    return new Set(groups.map((group) => group.key)).size < groups.length
      || groups.some((group) => group.needsFitting())
      || [...rows.values()].some((row) => isSpent(row, age));
  }

  /**
   * Joins groups that belong together, and drops the rows closed at least age ago.
   * @param {number} age
   */
  function tidy(age) {
    const focused = document.activeElement;
    const hadFocus = list.contains(focused);
    const spent = new Set([...rows.values()].filter((row) => isSpent(row, age)));
    keys.leave((row) => spent.has(row));
    draw(() => {
      /** @type {Map<string, Group>} */
      const joined = new Map();
      for (const group of groups) {
        const first = joined.get(group.key) || group;
        joined.set(group.key, first);
        first.chosen = narrowest(first.chosen, group.chosen);
        for (const row of group.rows.splice(0)) {
          if (spent.has(row)) rows.delete(row.shown.id);
          else first.rows.push(row);
          // It may now be where the person expects another.
          if (first !== group) row.parts.reading.restart();
        }
      }
      groups = [...joined.values()].filter((group) => group.rows.length > 0);
      for (const group of groups) group.fit();
    });
    if (hadFocus && focused instanceof HTMLElement) (focused.isConnected ? focused : list).focus({ preventScroll: true });
  }

  /** @param {() => void} [change] */
  function draw(change) {
    guardMoves(groups.flatMap((group) => [group.head, ...group.rows.map((row) => row.node)]).filter((part) => part.isConnected), () => {
      if (change) change();
      for (const group of groups) group.update();
      arrange(list, groups.map((group) => group.node));
    });
    empty.hidden = groups.length > 0 || !state.online;
    clear.classList.toggle("unused", !isUntidy(0));
    const held = [...state.prompts.values()].reduce((sum, prompt) => sum + prompt.waiting, 0);
    setText(summary, state.prompts.size ? `${plural(state.prompts.size, "prompt")} · ${held} held` : "");
    if (unread().length > 0) startLooking();
  }

  function update() {
    draw(admit);
    const mayMove = !isAimedAt() || rows.size >= maxRows || [...rows.values()].every((row) => row.closure);
    // Without the launcher, nobody knows which rows are gone.
    if (state.online && mayMove && isUntidy(linger)) tidy(linger);
    recent.update();
  }

  return {
    node,
    update,
    enter() {
      draw(admit);
      tidy(0);
      unsettle(list);
    },
  };
}
