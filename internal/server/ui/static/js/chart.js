// One measure by host over time, as stacked bars.

import { fill, h, setText, svg } from "./dom.js";
import { bytes, clock, day, measures, moment } from "./format.js";

const colours = 8;
const height = 100;

/** @param {number[]} values */
const sum = (values) => values.reduce((a, b) => a + b, 0);

/**
 * Rounds up to a round number.
 * @param {number} n
 */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 2, 3, 4, 5, 6, 8].find((step) => step * power >= n) || 10);
}

/** @param {number} seconds */
function exactSpan(seconds) {
  const [unit, size] = Object.entries({ d: 86400, h: 3600, min: 60 }).find(([, n]) => seconds % n === 0) || ["s", 1];
  return `${seconds / size} ${unit}`;
}

export function chart() {
  const caption = h("p", "caption muted");
  const scale = h("div", "scale");
  const plot = svg("svg", { class: "plot", preserveAspectRatio: "none", role: "img", "aria-label": "Traffic by host over time" });
  const times = h("div", "times");
  /** @type {Map<string, number>} */
  let colourOf = new Map();

  /**
   * A host keeps its colour for as long as it stays in the chart.
   * @param {string[]} hosts
   */
  function assignColours(hosts) {
    colourOf = new Map([...colourOf].filter(([host]) => hosts.includes(host)));
    const free = [...Array(colours).keys()].filter((colour) => ![...colourOf.values()].includes(colour));
    for (const host of hosts) if (host && !colourOf.has(host)) colourOf.set(host, free.shift() || 0);
  }

  /** @param {string} host */
  const paint = (host) => `series-${colourOf.get(host) ?? "rest"}`;

  /** @param {LogChart | undefined} reply is missing until it has loaded @param {string} by */
  function draw(reply, by) {
    for (const part of [caption, scale, plot, times]) fill(part);
    if (!reply) return;
    const { start, step_seconds: step, steps, series } = reply;
    const isBytes = by === "sent" || by === "received";
    const format = isBytes ? bytes : (/** @type {number} */ n) => n.toLocaleString();
    const timeAt = (/** @type {number} */ i) => Date.parse(start) + i * step * 1000;
    const columns = [...Array(steps).keys()].map((i) => series.map((s) => s.values[i]));
    const top = 2 * ceiling(Math.max(isBytes ? 500 : 1, ...columns.map((column) => sum(column) / 2)));
    const none = isBytes ? `No matching connection that began in this period has ${by} anything.` : `No ${by} match.`;
    assignColours(series.map((s) => s.host));

    setText(caption, series.length === 0 ? none
      : `${measures.get(by)} per ${exactSpan(step)}${isBytes && !reply.as_moved ? ", by when each connection began" : ""}`);
    plot.setAttribute("viewBox", `0 0 ${steps} ${height}`);
    fill(plot, ...columns.flatMap((column, i) => {
      let y = height;
      return series.map(({ host }, n) => {
        if (column[n] === 0) return false;
        // A trickle beside a download must still show.
        const size = Math.max(0.8, height * column[n] / top);
        y -= size;
        return svg("rect", { class: paint(host), x: i + 0.1, y, width: 0.8, height: size },
          svg("title", {}, `${host || "Other hosts"}, ${moment(timeAt(i))}: ${format(column[n])} ${by}`));
      });
    }));
    fill(scale, ...[top, top / 2, 0].map((n) => h("span", {}, format(n))));
    fill(times, ...[0, steps / 2, steps].map((i) => h("span", {}, clock(timeAt(i), "short"), h("small", {}, day(timeAt(i))))));
  }

  return { node: h("div", "chart", caption, h("div", "axes", scale, plot, times)), draw, paint };
}
