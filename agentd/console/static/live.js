// Keeps the page up to date: the daemon says that something changed, and the page is fetched again.
import { keepFocus } from "./focus.js";
import { idOf, morph, remember } from "./morph.js";
import { steady } from "./steady.js";

const PATIENCE = 30_000; // ms
const held = new Set();
let shown = document.body.cloneNode(true);
let changes, fetching, trouble;
let waiting = []; // for each wish for an update, what to do after it
let owed = []; // the same, of updates that were put off

// Puts off updates that would move or remove this item. Returns what ends that.
export function hold(item) {
  const entry = { item };
  held.add(entry);
  return () => held.delete(entry);
}

export async function update(then = () => {}) {
  waiting.push(then);
  if (fetching) return;
  fetching = true;
  try {
    while (waiting.length) {
      owed.push(...waiting.splice(0));
      const next = await fetched();
      if (next) show(next);
    }
  } finally {
    fetching = false;
  }
}

export const textOf = (html) => parsed(html).textContent.trim();
const parsed = (html) => new DOMParser().parseFromString(html, "text/html").body;
// A proxy's own error page lacks the daemon's headers.
export const fromProxy = (status, policy) => status >= 500 && !policy;

async function fetched() {
  let text = UNREACHABLE;
  try {
    const response = await fetch(location.href, { headers: { "HX-Request": true }, signal: AbortSignal.timeout(PATIENCE) });
    const html = await response.text();
    if (response.status === 401) return location.reload();
    if (response.ok) {
      if ([trouble, UNREACHABLE].includes($("#notice").textContent)) complain("");
      return parsed(html);
    }
    if (!fromProxy(response.status, response.headers.get("Content-Security-Policy"))) text = textOf(html);
  } catch {} // it is unreachable
  complain((trouble = text));
}

function place(page, item) {
  const path = [];
  const name = idOf(item) ? "id" : "hx-post";
  let node = page.querySelector(`[${name}="${CSS.escape(item.getAttribute(name))}"]`);
  for (; node && node !== page; node = node.parentNode) path.push([...node.parentNode.children].indexOf(node));
  return path.join();
}

function show(next) {
  if (!next.querySelector("#main")) return complain((trouble = UNREACHABLE)); // a proxy's sign-in page
  const leaving = [...held].map(({ item }) => item).filter((item) => place(shown, item) !== place(next, item));
  const [settle, refocus] = [steady(), keepFocus()];
  for (const part of ["#switches", "nav"]) morph($(part), next.querySelector(part));
  for (const item of leaving) if (!place(next, item)) htmx.trigger(item, "leaving");
  if (!leaving.length) {
    const changed = !shown.querySelector("#main").isEqualNode(next.querySelector("#main"));
    if (changed) htmx.trigger(document.body, "updating");
    morph($("#main"), next.querySelector("#main"));
    shown = next;
    for (const then of owed.splice(0)) then();
    if (changed) htmx.trigger(document.body, "updated");
  }
  htmx.process(document.body);
  refocus();
  settle();
}

// A hidden tab gives its connection up, since a browser allows only six to one host.
function listen() {
  changes?.close();
  if (document.hidden) return;
  changes = new EventSource("/console/changes");
  changes.onmessage = refresh;
  changes.onerror = ({ target }) => {
    refresh();
    // A browser gives up for good on a proxy's 502.
    if (target.readyState === EventSource.CLOSED) setTimeout(listen, 3000);
  };
}

remember(document.body, shown);
on("changed", () => update());
on("visibilitychange", listen);
on("DOMContentLoaded", listen);
