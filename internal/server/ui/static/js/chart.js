// Bytes by host over time, as stacked bars.

import { fill, h, svg } from "./dom.js";
import { bytes, clock } from "./format.js";

const colours = 8;
const height = 100;

/** @param {number[]} values */
const sum = (values) => values.reduce((a, b) => a + b, 0);

/**
 * Rounds up to a number whose half is round too.
 * @param {number} n
 */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= n) || 10);
}

/** @param {(host: string) => void} choose is called for a click in the legend */
export function chart(choose) {
  const scale = h("div", "scale");
  const plot = svg("svg", { class: "plot", preserveAspectRatio: "none", role: "img", "aria-label": "Bytes by host over time" });
  const times = h("div", "times");
  const legend = h("ul", { class: "legend", "data-empty": "No bytes moved in this period." });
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
  const paint = (host) => `series-${host ? colourOf.get(host) : "rest"}`;

  /** @param {Traffic} traffic @param {number} seconds the period that was asked for */
  function draw({ start, step_seconds: step, series }, seconds) {
    assignColours(series.map((s) => s.host));
    const steps = series.length > 0 ? series[0].up.length : Math.ceil(seconds / step);
    const timeAt = (/** @type {number} */ i) => Date.parse(start) + i * step * 1000;
    const columns = [...Array(steps).keys()].map((i) => series.map((s) => s.up[i] + s.down[i]));
    const top = ceiling(Math.max(1000, ...columns.map(sum)));

    plot.setAttribute("viewBox", `0 0 ${steps} ${height}`);
    fill(plot, ...columns.flatMap((column, i) => {
      let y = height;
      return series.map(({ host, up, down }, n) => {
        if (column[n] === 0) return false;
        // A trickle beside a download must still show.
        const size = Math.max(0.8, height * column[n] / top);
        y -= size;
        return svg("rect", { class: paint(host), x: i + 0.1, y, width: 0.8, height: size },
          svg("title", {}, `${host || "Other hosts"} at ${clock(timeAt(i))}: ${bytes(up[i])} sent, ${bytes(down[i])} received`));
      });
    }));
    fill(scale, ...[top, top / 2, 0].map((n) => h("span", {}, bytes(n))));
    fill(times, ...[0, 1, 2, 3].map((third) => h("span", {}, clock(timeAt(steps * third / 3), "short"))));
    if (legend.matches(":focus-within:has(:focus-visible)")) return;
    fill(legend, ...series.map(({ host, up, down }) => h("li", {},
      h("button", { class: "quiet", title: host, disabled: !host, click: () => choose(host) },
        h("i", paint(host)), h("code", "clip", host || "Other hosts"),
        h("span", "muted figures", `↑ ${bytes(sum(up))} ↓ ${bytes(sum(down))}`)))));
  }

  return { node: h("div", "chart", h("div", "axes", scale, plot, times), legend), draw };
}
