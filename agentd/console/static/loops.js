// Ticking Loops in the list, and copying a Loop's address.
const boxes = () => [...document.querySelectorAll("[name=loop]")];

function countTicks() {
  const count = boxes().filter((box) => box.checked).length;
  if (count) $("#ticks").textContent = `${count} selected`;
  if ($("#tick-all")) $("#tick-all").checked = count === boxes().length;
}

on("change", ({ target }) => {
  if (target.id === "tick-all") for (const box of boxes()) box.checked = target.checked;
  countTicks();
});
on("updated", countTicks);
addEventListener("pageshow", countTicks);

on("htmx:confirm", (event) => {
  const { elements } = event.target;
  if (elements?.deed?.value !== "end") return;
  const chosen = elements.tag ? [elements.tag] : boxes().filter((box) => box.checked);
  const losses = chosen.map((each) => each.dataset.losses).join("");
  if (!confirm(`End these Loops for good? Their history stays.${losses}`)) event.preventDefault();
});

// On plain http a browser has no `navigator.clipboard`, but still copies what is selected.
async function copy(source) {
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    return true;
  } catch {
    return document.execCommand("copy");
  }
}

on("click", async ({ target }) => {
  if (!target.dataset.copy) return;
  const label = (target.dataset.label ??= target.textContent);
  if (!(await copy($(target.dataset.copy)))) return complain("Copy the selected address by hand.");
  target.style.minWidth = `${target.offsetWidth}px`;
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = label), 2000);
});
