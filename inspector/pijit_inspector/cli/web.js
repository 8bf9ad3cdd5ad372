// Joins the terminal that textual-serve's script draws to the browser's keys, clipboard and
// downloads. That script gives no access to its socket, so this one provides the socket's class.
"use strict";

const CTRL_C = "\x03";
const ALT_ARROWS = { ArrowLeft: "\x1b[1;3D", ArrowRight: "\x1b[1;3C" };
let socket;

// A page leaves its name for the next one in its tab. A duplicate of an open tab finds none.
const page = crypto.getRandomValues(new Uint32Array(4)).join("-");
let after = "";
try {
  after = sessionStorage.getItem("page") ?? "";
  sessionStorage.removeItem("page");
  addEventListener("pagehide", () => sessionStorage.setItem("page", page));
} catch {
  // Storage is blocked, so a reload starts afresh.
}

const keyboard = () => document.querySelector("#terminal textarea");
const tell = (kind, body) => socket?.send(JSON.stringify([kind, body]));

const actions = {
  async copy({ text, what }) {
    let done = true;
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      done = false;
    }
    tell("copied", { what, done });
  },
  download({ token, name }) {
    Object.assign(document.createElement("a"), { href: `download/${token}`, download: name }).click();
  },
  ended({ text }) {
    document.querySelector("#why").textContent = text;
  },
};

window.WebSocket = class extends WebSocket {
  #early = [];

  constructor(address) {
    super(`${address}&${new URLSearchParams({ page, after })}`);
    socket = this;
    this.addEventListener("open", () => this.#early.splice(0).forEach((each) => this.send(each)));
    this.addEventListener("message", ({ data }) => {
      if (typeof data !== "string") return;
      const [kind, body] = JSON.parse(data);
      actions[kind]?.(body);
    });
  }

  send(data) {
    if (this.readyState === this.CONNECTING) this.#early.push(data);
    else if (this.readyState === this.OPEN) super.send(data);
  }
};

// The terminal answers a copy event only if text has been selected in it, with shift and the mouse.
function hasSelection() {
  return !keyboard().dispatchEvent(new ClipboardEvent("copy", { bubbles: true, cancelable: true }));
}

function onKey(event) {
  if (socket?.readyState !== WebSocket.OPEN) return;
  const letter = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase();
  const isAlt = event.altKey && !(event.ctrlKey || event.metaKey || event.shiftKey);
  const typed = letter === "c" && !hasSelection() ? CTRL_C : isAlt && ALT_ARROWS[event.key];
  // The terminal would take these from the browser, and it sends alt+left as ctrl+left.
  if (typed || letter === "c" || letter === "v") event.stopPropagation();
  if (typed) {
    event.preventDefault();
    tell("stdin", typed);
  }
}

function keepKeys(event) {
  if (document.body.classList.contains("-closed")) return;
  if (event.type === "mousedown") event.preventDefault();
  keyboard()?.focus();
}

addEventListener("keydown", onKey, true);
addEventListener("mousedown", keepKeys);
// The terminal is made by a later handler of this event.
addEventListener("load", (event) => setTimeout(keepKeys, 0, event));
// A page that comes back from the browser's history has lost its socket.
addEventListener("pageshow", (event) => event.persisted && location.reload());
