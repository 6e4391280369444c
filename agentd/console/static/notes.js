// What is typed on a decision's card is not lost: a note follows the owner to the next page, and
// words whose card was decided elsewhere are handed back.
const unsent = new Set(); // fields

function restore() {
  for (const field of document.querySelectorAll("[data-draft]")) {
    if (!unsent.has(field)) field.value ||= sessionStorage.getItem(field.dataset.draft) ?? "";
    if (field.value && field.closest(".decision")) unsent.add(field);
  }
}

function handBack(words) {
  const note = badNote("That was settled elsewhere while you were typing, so this was not sent:");
  const copy = Object.assign(document.createElement("textarea"), { value: words, ariaLabel: "What you had typed" });
  note.append(copy);
  ($("#streamed") ?? $("#main")).prepend(note);
  copy.focus();
}

on("input", ({ target }) => {
  if (target.dataset.draft) sessionStorage.setItem(target.dataset.draft, target.value);
  if (target.matches(".decision :is(textarea, [name=text])")) unsent.add(target);
});
on("htmx:afterRequest", ({ detail: { elt, successful } }) => {
  for (const field of unsent) {
    if (!successful || !field.form.contains(elt)) continue;
    unsent.delete(field);
    sessionStorage.removeItem(field.dataset.draft);
  }
});
on("updated", () => {
  for (const field of unsent) {
    if (!field.isConnected && unsent.delete(field) && field.value.trim()) handBack(field.value);
  }
});
restore();

// A correction is kept until it is approved or cancelled, and its request's card says so.
const correction = () => $("#correcting")?.dataset.correction;
const corrected = () => [...document.querySelectorAll("#arguments [name]:not([type=hidden], [data-draft])")];
const holds = (field) => (field.type === "checkbox" ? "checked" : "value");

function restoreCorrection() {
  const kept = JSON.parse(sessionStorage.getItem(correction())) ?? {};
  for (const field of corrected()) {
    if (!(field.name in kept) || field[holds(field)] === kept[field.name]) continue;
    field[holds(field)] = kept[field.name];
    field.closest("details")?.setAttribute("open", "");
  }
}

function pointToCorrections() {
  for (const note of document.querySelectorAll(".note[data-correction]")) note.hidden = !sessionStorage.getItem(note.dataset.correction);
}

on("input", ({ target }) => {
  if (!corrected().includes(target)) return;
  sessionStorage.setItem(correction(), JSON.stringify(Object.fromEntries(corrected().map((field) => [field.name, field[holds(field)]]))));
});
on("click", ({ target }) => target.matches("#drop-correction") && sessionStorage.removeItem(correction()));
// The result is a step in the browser's history, so that Back leads to the form.
on("htmx:afterSwap", () => {
  if (!correction()) return;
  if (!$("#correcting form")) sessionStorage.removeItem(correction());
  if ($("#change-again") && !history.state?.result) history.pushState({ result: true }, "");
  if (!$("#change-again") && history.state?.result) history.back();
});
addEventListener("popstate", () => $("#change-again")?.requestSubmit());
on("updated", pointToCorrections);
restoreCorrection();
pointToCorrections();
