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

// Two names may mean one clock, so zones are compared by their times, in each season.
function sameClock(...zones) {
  return [0, 91, 182, 273].every((days) => {
    const [a, b] = zones.map((timeZone) => new Date(Date.now() + days * 864e5).toLocaleString("en", { timeZone, timeZoneName: "longOffset" }).split("GMT")[1]);
    return a === b;
  });
}

function offerZone() {
  const offer = $("#zone-offer[hidden]");
  const here = offer && Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (!here || sameClock(here, offer.dataset.zone)) return;
  const name = here.replaceAll("_", " ");
  offer.querySelector("form").setAttribute("hx-vals", JSON.stringify({ name: "timezone", value: here }));
  for (const each of offer.querySelectorAll("[data-here]")) each.textContent = name;
  offer.hidden = false;
  offer.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (!detail.successful) return;
    const words = offer.querySelector("span");
    words.style.minHeight = `${words.offsetHeight}px`; // so that nothing below it moves
    words.textContent = `Times are now in ${name}.`;
    offer.dispatchEvent(new Event("rezoned", { bubbles: true }));
  });
}
on("htmx:load", offerZone); // for the page, and for each part that is swapped in
