// What was sent to and received from each host.

import { fill, h, keyed } from "./dom.js";
import { go, linkTo } from "./filters.js";
import { bytes, measures, plural } from "./format.js";

/**
 * A figure includes what is still open, and says how much that is.
 * @param {(n: number) => string} format @param {number} ended @param {number} open
 */
function figure(format, ended, open = 0) {
  return h("td", { class: ended + open ? "figures" : "figures muted", title: (ended + open).toLocaleString() },
    format(ended + open), open > 0 && h("small", "muted", `${format(open)} open`));
}

/** @param {HostTotal} t @param {import("./dom.js").Child[]} name */
function row(t, ...name) {
  const count = (/** @type {number} */ n) => n.toLocaleString();
  return h("tr", { "data-host": t.host },
    h("th", { scope: "row" }, ...name, t.flagged > 0 && h("span", "tag flag", `${count(t.flagged)} flagged`)),
    figure(bytes, t.bytes_up, t.open_bytes_up), figure(bytes, t.bytes_down, t.open_bytes_down),
    figure(count, t.connections, t.open), figure(count, t.refusals));
}

/** @param {(host: string) => string} paint gives the class of a host's colour in the chart */
export function totals(paint) {
  const heads = [...measures].map(([by, title]) =>
    h("th", { "data-by": by }, h("button", { class: "quiet", click: () => go({ by }) }, title)));
  const body = h("tbody");
  const foot = h("tfoot");
  const show = keyed(body, (/** @type {HostTotal} */ t) => row(t, h("i"),
    t.host ? h("a", {}, h("code", {}, t.host)) : h("span", { title: "Rejected packets, and refusals too fast to list" }, "No name")));
  const note = h("p", "muted note");

  /** @param {LogTotals | undefined} reply */
  function draw(reply) {
    show(reply ? reply.hosts : []);
    fill(foot);
    fill(note, reply?.host_count === 0 && "No traffic matches.");
    if (reply && reply.unnamed.refusals + reply.unnamed.connections > 0) {
      foot.append(row(reply.unnamed, "A flood of names", h("small", "muted", "Search for a host to count it exactly.")));
    }
    if (reply?.host_count) {
      foot.append(row(reply.sum, plural(reply.host_count, "host"),
        reply.host_count > reply.hosts.length && h("small", "muted", `The first ${reply.hosts.length} are listed.`)));
    }
    decorate();
  }

  // Colours and links follow the chart and the address, while the rows stay.
  function decorate() {
    for (const tr of body.rows) {
      const host = String(tr.dataset.host);
      tr.querySelector("i")?.setAttribute("class", paint(host));
      tr.querySelector("a")?.setAttribute("href", linkTo({ host }));
    }
  }

  /** @param {string} by */
  function markSort(by) {
    for (const head of heads) head.setAttribute("aria-sort", head.dataset.by === by ? "descending" : "none");
  }

  const table = h("table", { id: "totals" }, h("thead", {}, h("tr", {}, h("th", {}, "Host"), ...heads)), body, foot);
  return { node: h("div", "totals", table, note), body, draw, decorate, markSort };
}
