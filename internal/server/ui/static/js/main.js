// Starts the page, and shows the view that the address names.

import { byId, h, setText } from "./dom.js";
import { inboxView } from "./inbox.js";
import { setUpNotifications, setUpTheme } from "./preferences.js";
import { reportsView } from "./reports.js";
import { sandboxesView } from "./sandboxes.js";
import { startSession } from "./session.js";
import { state, subscribe } from "./store.js";
import { trafficView } from "./traffic.js";

const inbox = inboxView();
const views = new Map([["inbox", inbox], ["sandboxes", sandboxesView()], ["traffic", trafficView()], ["reports", reportsView()]]);
for (const [name, view] of views) view.node.dataset.view = name;

// Events gather for this many milliseconds before they are drawn.
const pace = 50;
let timer = 0;
let hurried = -Infinity;

const stale = h("p", { id: "stale", role: "alert" });
byId("view").before(stale);

function age() {
  return state.heard ? `What you see is from ${new Date(state.heard).toLocaleString([], { hourCycle: "h23" })}.` : "Nothing is loaded.";
}

function render() {
  clearTimeout(timer);
  timer = 0;
  const pending = byId("app").hidden ? 0 : state.prompts.size;
  document.title = pending ? `(${pending}) Sallyport` : "Sallyport";
  setText(byId("pending"), pending ? String(pending) : "");
  setText(byId("link"), state.online ? "Connected" : "Reconnecting");
  byId("link").className = `state ${state.online ? "allow" : "warn"}`;
  byId("app").classList.toggle("offline", !state.online);
  setText(stale, state.online ? "" : `No contact with the launcher. ${age()}`);

  // A sandbox's id holds nothing that an address would escape.
  const [, name, argument = ""] = location.hash.split("?")[0].split("/");
  const view = views.get(name) || inbox;
  if (!view.node.isConnected) {
    byId("view").replaceChildren(view.node);
    for (const link of document.querySelectorAll(".bar nav a")) {
      link.setAttribute("aria-current", views.get(String(link.getAttribute("href")).slice(2)) === view ? "page" : "false");
    }
    scrollTo(0, 0);
    if (view.enter) view.enter();
  }
  view.update(argument);
}

// Timers, unlike animation frames, still run in a hidden tab, whose title must stay true.
subscribe(({ type }) => {
  // A busy fleet sends these without pause, and the inbox shows neither.
  if (inbox.node.isConnected && (type === "record" || type === "connections")) return;
  // A prompt is drawn at once, unless it is one of a burst.
  if (type === "prompt" && performance.now() - hurried > pace) {
    render();
    hurried = performance.now();
  } else if (!timer) {
    timer = setTimeout(render, pace);
  }
});
setInterval(render, 1000);
addEventListener("hashchange", render);

setUpTheme();
setUpNotifications();
startSession();
