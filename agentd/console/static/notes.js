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
