// What every script of the console shares. A page's own script may use all of it, and hears
// "updating" and "updated" around each live update.
const $ = (selector) => document.querySelector(selector);
const on = (name, handler, options) => document.addEventListener(name, handler, options);
const csrf = { "X-CSRF-Token": $("meta[name=csrf-token]").content };
const refresh = () => htmx.trigger(document.body, "changed");
const UNREACHABLE = "agentd cannot be reached, so this page may be out of date.";

function badNote(text) {
  const note = Object.assign(document.createElement("p"), { className: "note bad" });
  note.setAttribute("role", "alert");
  note.textContent = text;
  return note;
}

// For trouble that belongs to no form or control.
function complain(text) {
  if ($("#notice").textContent !== text) $("#notice").replaceChildren(...(text ? [badNote(text)] : []));
}

on("click", ({ target }) => {
  const more = $("#more");
  more.setAttribute("aria-expanded", more.contains(target) && more.getAttribute("aria-expanded") === "false");
  if (target.closest("#notice")) complain("");
});
on("keydown", ({ key }) => {
  if (key !== "Escape") return;
  if (document.activeElement.closest("#more + *")) $("#more").focus();
  $("#more").setAttribute("aria-expanded", false);
  complain("");
});
