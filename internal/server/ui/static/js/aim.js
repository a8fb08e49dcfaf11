// Keeps a click from landing on something other than what the person saw.

/** How long, in milliseconds, a button that has just appeared or moved ignores its user. */
const settleTime = 600;

const afterMouse = 1000;
// A finger gives no warning before it comes down again.
const afterTouch = 10000;

/**
 * Returns a function that says whether someone may be about to press something in node.
 * @param {HTMLElement} node
 */
export function watchAim(node) {
  let mouse = true;
  let until = 0;
  /** @param {PointerEvent} event */
  const seen = (event) => {
    mouse = event.pointerType === "mouse";
    until = performance.now() + (mouse ? afterMouse : afterTouch);
  };
  node.addEventListener("pointerover", seen);
  node.addEventListener("pointerleave", seen);
  // After a touch, :hover sticks.
  return () => !document.hidden && ((mouse && node.matches(":hover")) || performance.now() < until);
}

/** @type {WeakMap<Element, number>} */
const timers = new WeakMap();

/**
 * Marks node as having just appeared or moved.
 * @param {Element} node
 */
export function unsettle(node) {
  clearTimeout(timers.get(node));
  node.classList.add("settling");
  timers.set(node, setTimeout(() => node.classList.remove("settling"), settleTime));
}

/** @param {Element} node */
export function isSettled(node) {
  return !node.closest(".settling");
}

/**
 * Runs change, and unsettles each of nodes that it moved.
 * @param {Element[]} nodes
 * @param {() => void} change
 */
export function guardMoves(nodes, change) {
  const tops = nodes.map((node) => node.getBoundingClientRect().top);
  change();
  nodes.filter((node, i) => node.getBoundingClientRect().top !== tops[i]).forEach(unsettle);
}
