// The sandboxes that have a report, removed ones too, or the report that the address names.

import { sandboxPath } from "./api.js";
import { arrange, fill, h, keyed, setText } from "./dom.js";
import { feed } from "./feed.js";
import { moment } from "./format.js";
import { lifeBadge, reportCards } from "./report.js";

/** @param {string} id @param {string} instance */
export function reportLink(id, instance) {
  return `#/reports/${encodeURIComponent(id)}?instance=${encodeURIComponent(instance)}`;
}

/** @param {Life} life */
function lifeRow(life) {
  return h("li", {}, h("div", "grow", h("a", { href: reportLink(life.sandbox_id, life.instance) }, h("b", {}, life.sandbox_id)),
    h("small", "muted", life.project || life.image || life.runtime)),
  lifeBadge(life), life.created && h("time", { class: "muted", datetime: life.created }, moment(life.created)));
}

function listPart() {
  const list = h("ul", { id: "lives", class: "rows" });
  const show = keyed(list, lifeRow);
  const more = h("p", "muted foot");
  const search = h("input", { class: "push", type: "search", placeholder: "Exact id", "aria-label": "Sandbox", input: update });
  const lives = feed("reports", 2000, (/** @type {LifeList | undefined} */ reply) => {
    show(reply ? reply.lives : []);
    list.dataset.empty = reply ? "The log has no such sandbox." : "";
    setText(more, reply?.more ? "These are the latest. Search for an earlier one by its id." : "");
  });

  function update() {
    lives.update(`of ${search.value}`, { sandbox: search.value.trim(), limit: 200 });
  }

  const node = h("section", "card", h("header", {}, h("h2", {}, "Latest first"), search), lives.alert, list, more);
  return { node, badge: lives.badge, update };
}

/** @param {string} id @param {string} instance */
function reportPart(id, instance) {
  const cards = h("div", "stack");
  let shown = "";
  const report = feed(`${sandboxPath(id)}/report`, 3000, (/** @type {LifeReport | undefined} */ reply) => {
    if (reply && JSON.stringify(reply) !== shown) fill(cards, ...reportCards(reply));
    shown = JSON.stringify(reply);
  }, () => !getSelection()?.isCollapsed);
  return { node: h("div", "stack", report.alert, cards), badge: report.badge, update: () => report.update(id, { instance }) };
}

/** @returns {View} */
export function reportsView() {
  const list = listPart();
  const heading = h("h1");
  const title = h("div", "title");
  const node = h("div", "reports");
  /** @type {{node: Element, badge: Element, update: () => void}} */
  let part = list;
  let chosen = "";

  /** @param {string} id */
  function update(id) {
    const instance = new URLSearchParams(location.hash.split("?")[1]).get("instance") || "";
    if (chosen !== `${id} ${instance}`) part = id ? reportPart(id, instance) : list;
    chosen = `${id} ${instance}`;
    setText(heading, id ? "Report" : "Reports");
    arrange(title, [heading, part.badge]);
    arrange(node, [title, part.node]);
    part.update();
  }

  return { node, update };
}
