// Keeps a click or key from landing on something other than what the person aimed at.

/** How long, in milliseconds, a button that has just appeared or moved ignores clicks. */
const settleTime = 600;

const afterMouse = 1000;
// A finger gives no warning before it comes down again.
const afterTouch = 10000;

/**
 * Returns a function that says whether someone may be about to press something in node, with a pointer or a key.
 * @param {HTMLElement} node
 */
export function watchAim(node) {
  let mouse = true;
  let keyboard = false;
  let until = 0;
  /** @param {PointerEvent} event */
  const seen = (event) => {
    mouse = event.pointerType === "mouse";
    until = performance.now() + (mouse ? afterMouse : afterTouch);
  };
  node.addEventListener("pointerover", seen);
  node.addEventListener("pointerleave", seen);
  document.addEventListener("keydown", () => { keyboard = true; }, true);
  document.addEventListener("pointerdown", () => { keyboard = false; }, true);
  // After a touch, :hover sticks.
  return () => !document.hidden
    && ((mouse && node.matches(":hover")) || performance.now() < until || (keyboard && node.contains(document.activeElement)));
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
 * Stops a pointer's click on a control in node that has just appeared or moved.
 * @param {HTMLElement} node
 * @param {() => void} stopped
 */
export function guardClicks(node, stopped) {
  node.addEventListener("click", (event) => {
    const control = /** @type {Element} */ (event.target).closest("button, label");
    // A click that a key made has no detail.
    if (event.detail === 0 || !control || isSettled(control)) return;
    event.preventDefault();
    event.stopPropagation();
    stopped();
  }, true);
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
