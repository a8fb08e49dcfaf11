// The two switches in the top bar: the theme and desktop notifications.

import { toast } from "./controls.js";
import { byId, plain } from "./dom.js";
import { target } from "./format.js";
import { state, subscribe } from "./store.js";

const themeKey = "sallyport.theme";
const notifyKey = "sallyport.notify";
// One page load raises dozens of prompts, and should ring once.
const quietTime = 10000;

/** Follows the system's theme, unless the person chose the other one. */
export function setUpTheme() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem(themeKey) || "";
  byId("theme").addEventListener("click", () => {
    const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
    root.dataset.theme = root.dataset.theme === other ? "" : other;
    localStorage.setItem(themeKey, root.dataset.theme);
  });
}

/** Announces new prompts while the page is not being looked at. */
export function setUpNotifications() {
  const button = byId("notify");
  button.hidden = !("Notification" in window);
  if (button.hidden) return;
  const isOn = () => Notification.permission === "granted" && localStorage.getItem(notifyKey) === "on";
  const draw = () => button.setAttribute("aria-pressed", String(isOn()));
  draw();
  button.addEventListener("click", async () => {
    const wanted = !isOn();
    localStorage.setItem(notifyKey, wanted ? "on" : "off");
    if (wanted && await Notification.requestPermission() !== "granted") toast("The browser blocks notifications from this page.", "error");
    else toast(wanted ? "You will be notified of new prompts." : "Notifications are off.");
    draw();
  });

  let known = new Set();
  let quietUntil = 0;
  subscribe((event) => {
    if (event.type === "ready") known = new Set(state.prompts.keys());
    if (event.type === "prompt_closed") known.delete(event.id);
    if (event.type !== "prompt" || known.has(event.id)) return;
    known.add(event.id);
    if (!isOn() || document.hasFocus() || performance.now() < quietUntil) return;
    quietUntil = performance.now() + quietTime;
    notify(event);
  });
}

/** @param {Prompt} prompt */
function notify(prompt) {
  try {
    const note = new Notification(plain(`${prompt.sandbox_id} asks to connect`), { body: plain(target(prompt)), tag: prompt.id });
    note.onclick = () => {
      window.focus();
      location.hash = "#/inbox";
      note.close();
    };
  } catch {
    // Phones offer the class but refuse to construct it. The title still shows the count.
  }
}
