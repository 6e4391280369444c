// What htmx does not do by itself: the CSRF header, errors and live updates.
// A page's own script may use `$`, `on`, `csrf`, `refresh`, `complain` and `UNREACHABLE`, and
// hears "updating" and "updated" around each live update.
const $ = (selector) => document.querySelector(selector);
const on = (name, handler) => document.addEventListener(name, handler);
const csrf = { "X-CSRF-Token": $("meta[name=csrf-token]").content };
const refresh = () => htmx.trigger(document.body, "changed");
const UNREACHABLE = "agentd cannot be reached, so this page may be out of date.";
let changes, shown, focused;

function complain(text) {
  const note = Object.assign(document.createElement("p"), { className: "note bad" });
  note.textContent = text;
  $("#notice").replaceChildren(...(text ? [note] : []));
}

// A hidden tab gives its connection up, since a browser allows only six to one host.
function listen() {
  changes?.close();
  if (document.hidden) return;
  changes = new EventSource("/console/changes");
  changes.onmessage = refresh;
  changes.onopen = () => $("#notice").textContent === UNREACHABLE && complain("");
  changes.onerror = ({ target }) => {
    refresh();
    // A browser gives up for good on a proxy's 502.
    if (target.readyState === EventSource.CLOSED) setTimeout(listen, 3000);
  };
}

on("htmx:configRequest", ({ detail }) => Object.assign(detail.headers, csrf));
on("htmx:sendError", () => complain(UNREACHABLE));
on("htmx:beforeSwap", ({ detail }) => {
  const { status, responseText } = detail.xhr;
  if (status === 401) return location.reload();
  if (status >= 500 && !detail.xhr.getResponseHeader("Content-Security-Policy")) {
    complain(UNREACHABLE);
  } else if (status >= 400) {
    (detail.target.id === "preview" ? detail.target : $("#notice")).innerHTML = responseText;
  } else if (detail.target.id === "live") {
    detail.shouldSwap = responseText !== shown;
    shown = responseText;
    focused = document.activeElement.closest("a, button");
    htmx.trigger(document.body, "updating");
  }
});
on("htmx:afterSwap", ({ detail }) => {
  if (detail.target.id !== "live") return;
  htmx.trigger(document.body, "updated");
  if (!focused || focused.isConnected) return;
  const twin = (element) => element.outerHTML === focused.outerHTML;
  [...document.querySelectorAll("a, button")].find(twin)?.focus({ preventScroll: true });
});
on("htmx:afterRequest", ({ detail }) => {
  if (detail.xhr.status !== 204) return;
  complain("");
  detail.elt.reset?.();
});
on("visibilitychange", listen);
$("#notice").addEventListener("click", () => complain(""));

on("DOMContentLoaded", listen);
