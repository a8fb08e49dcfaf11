// What the person can see, and has had time to read.

const lookEvery = 100;
// So something is read after about 0.6 s.
const looksToRead = 6;
// The most that the bars at the top and bottom take of the viewport.
const bars = 220;
// Whatever floats over the page is larger than this.
const grid = { x: 100, y: 14 };

/**
 * Says whether node is in the viewport of a visible tab, with nothing over it.
 * Of a node that cannot fit, the start counts.
 * @param {Element} node
 */
export function isOnScreen(node) {
  return bandsOnScreen(node)[0];
}

/**
 * Says the same of each band of node, from its top. It is one band if it can fit.
 * @param {Element} node
 */
function bandsOnScreen(node) {
  const { left, right, top, height } = node.getBoundingClientRect();
  if (height === 0) return [false];
  const room = Math.max(innerHeight - bars, 2 * grid.y);
  const count = height <= room ? 1 : Math.ceil(height / (2 * grid.y));
  return Array.from({ length: count }, (_, i) => {
    const [from, to] = [top + height * i / count, top + height * (i + 1) / count];
    // Inset, since a rounded corner is not hit.
    return !document.hidden && from >= 0 && from <= innerHeight && steps(from + 2, to - 2, grid.y).every((y) =>
      steps(left + 8, right - 8, grid.x).every((x) => node.contains(document.elementFromPoint(x, y))));
  });
}

/** @param {number} first @param {number} last @param {number} step */
function steps(first, last, step) {
  return Array.from({ length: Math.ceil((last - first) / step) + 1 }, (_, i) => Math.min(first + i * step, last));
}

/** @param {HTMLElement} node */
export function canFit(node) {
  return node.offsetHeight <= innerHeight - bars;
}

/** Whether something has stayed on screen for long enough to be read. */
export class Reading {
  /** @param {Element[]} parts */
  constructor(parts) {
    /** For each band of each part, how many looks in a row have found it. */
    this.looks = new Map(parts.map((part) => [part, [0]]));
  }

  isDone() {
    return [...this.looks.values()].flat().every((looks) => looks >= looksToRead);
  }

  look() {
    for (const [part, before] of this.looks) {
      if (before.every((looks) => looks >= looksToRead)) continue;
      const bands = bandsOnScreen(part);
      const looks = bands.length === before.length ? before : bands.map(() => 0);
      this.looks.set(part, looks.map((n, i) => (n >= looksToRead || bands[i] ? n + 1 : 0)));
    }
  }

  restart() {
    for (const part of this.looks.keys()) this.looks.set(part, [0]);
  }
}

/**
 * Returns a function that starts looking, which goes on while there are unfinished readings.
 * Each look waits for a frame, so time in which the browser drew nothing does not count.
 * @param {() => Reading[]} unfinished
 * @param {() => void} finished is called after a look that finished any
 */
export function watchReadings(unfinished, finished) {
  let looking = false;
  function look() {
    const readings = unfinished();
    for (const reading of readings) reading.look();
    looking = readings.length > 0;
    if (looking) setTimeout(() => requestAnimationFrame(look), lookEvery);
    if (readings.some((reading) => reading.isDone())) finished();
  }
  return () => {
    if (!looking) requestAnimationFrame(look);
    looking = true;
  };
}
