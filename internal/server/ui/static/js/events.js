// Keeps the websocket to the launcher open.

import { get, token } from "./api.js";
import { apply } from "./store.js";

// The launcher pings every 20 s, so this much silence is a dead link.
const silence = 30000;
const firstPause = 250;
const longestPause = 5000;

/** @type {WebSocket | undefined} */
let socket;
let timer = 0;
let pause = firstPause;

export function disconnect() {
  clearTimeout(timer);
  if (socket) {
    socket.onmessage = socket.onclose = null;
    socket.close();
    socket = undefined;
  }
  apply({ type: "offline" });
}

export function connect() {
  disconnect();
  const url = new URL("v1/events", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  socket = new WebSocket(url, ["sallyport.v1", `bearer.${token()}`]);
  socket.onclose = retry;
  socket.onmessage = (message) => {
    expectTraffic();
    const event = JSON.parse(message.data);
    if (event.type === "ready") pause = firstPause;
    apply(event);
  };
  expectTraffic();
}

function expectTraffic() {
  clearTimeout(timer);
  timer = setTimeout(retry, silence);
}

function retry() {
  disconnect();
  timer = setTimeout(connect, pause);
  pause = Math.min(2 * pause, longestPause);
  // A websocket hides why it failed. This request signs out if the token was the cause.
  get("grants").catch(() => {});
}
