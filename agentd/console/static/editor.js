// The Loop form's preview and its picker, and the upload of a file of Loops.
import { keepFocus } from "./focus.js";
import { steady } from "./steady.js";

const PAUSE = 600; // ms without typing before the preview is asked for
const LARGEST_UPLOAD = 650_000; // bytes; a request holds 1 MiB, and this is sent as text
const requests = new Map(); // a box → the one request whose answer it may show
let typing;
let title = ""; // the source's own, while it stands unchanged under "What it is for"

function cancel(box) {
  requests.get(box)?.abort();
  requests.set(box, new AbortController());
  box.setAttribute("aria-busy", true);
  return requests.get(box).signal;
}

// Posts the box's form and shows the answer, unless a newer request has been made by then.
async function fill(box, path, more = {}) {
  const signal = cancel(box);
  const body = new URLSearchParams([...new FormData(box.closest("form")), ...Object.entries(more)]);
  const headers = { ...csrf, "HX-Request": "true" };
  const answer = await fetch(`/console${path}`, { method: "POST", headers, body, signal })
    .then((response) => (response.status < 500 || response.headers.has("Content-Security-Policy")) && response.text())
    .catch(() => false);
  if (signal.aborted || !box.isConnected) return false;
  const [settle, refocus] = [steady(), keepFocus()];
  if (answer === false) box.replaceChildren(badNote(UNREACHABLE));
  else box.innerHTML = answer;
  box.removeAttribute("aria-busy");
  markPart();
  refocus(box);
  settle();
  return true;
}

async function preview(more) {
  clearTimeout(typing);
  $("#looking").textContent = "Looking…";
  if (!(await fill($("#preview"), "/new-loop/preview", more))) return;
  $("#looking").textContent = "";
  $("#draft [name=name]").placeholder = $("#preview [data-suggested]")?.dataset.suggested ?? "";
  const about = $("#draft [name=about]");
  const found = $("#preview [data-title]")?.dataset.title;
  if (!found || about.value || about.dataset.typed || about === document.activeElement) return;
  about.value = title = found;
  if (!more) preview(); // the alert begins with it
}

function listParts() {
  $("#parts").textContent = "Reading the page…";
  fill($("#parts"), "/new-loop/parts");
}

function markPart() {
  for (const part of document.querySelectorAll("[data-part]")) {
    part.setAttribute("aria-pressed", part.dataset.part === $("[name='option.select']")?.value);
  }
}

async function upload(file) {
  const { filename, content } = $("#applying").elements;
  filename.value = content.value = "";
  $("#inputs").replaceChildren();
  if (!file) return;
  if (file.size > LARGEST_UPLOAD) return $("#inputs").append(badNote("That file is over 650 kB. Split it."));
  const bytes = new Uint8Array(await file.arrayBuffer());
  content.value = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  filename.value = file.name;
  fill($("#inputs"), "/recipes/inputs");
}

on("input", ({ target }) => {
  if (target.form?.id === "applying") {
    htmx.trigger(target.form, "htmx:abort");
    $("#plan").replaceChildren(); // or its button would make something else than it shows
    if (target.id === "upload") upload(target.files[0]);
  }
  if (target.form?.id !== "draft" || target.name === "find") return;
  const { about } = target.form.elements;
  if (target === about) about.dataset.typed = true;
  if (target.name === "source" && about.value === title) about.value = "";
  if (target.name === "source" && $("#picker")) {
    cancel($("#parts"));
    $("#picker").open = false;
  }
  cancel($("#preview"));
  clearTimeout(typing);
  typing = setTimeout(preview, target.name === "source" && !target.value ? 0 : PAUSE);
});
on("click", ({ target }) => {
  if (target.id === "find") listParts();
  if (target.id === "try") {
    $(".outcome").scrollIntoView({ block: "nearest" });
    preview({ full: "yes" });
  }
  if (!target.dataset.part) return;
  const field = $("[name='option.select']");
  field.value = target.getAttribute("aria-pressed") === "true" ? "" : target.dataset.part;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  markPart();
});
on("keydown", (event) => {
  if (event.key !== "Enter" || event.target.name !== "find") return;
  event.preventDefault();
  listParts();
});
on("toggle", ({ target }) => target.id === "picker" && target.open && listParts(), { capture: true });
on("htmx:afterSwap", ({ target }) => {
  if (target.id !== "editor") return;
  if (document.activeElement === document.body) $("#draft :is([aria-pressed=true], [name=source])")?.focus();
  begin();
});
// Create was pressed before the preview could fill in the source's title, so the daemon does that.
on("htmx:configRequest", ({ detail: { path, parameters } }) => {
  if (path !== "/console/new-loop" || $("#draft [name=about]").dataset.typed) return;
  if ($("#preview").hasAttribute("aria-busy")) parameters.early = "yes";
});
on("rezoned", () => $("#draft") && preview());

function begin() {
  const job = $(".jobs [aria-pressed=true]");
  if (job) job.parentNode.scrollLeft = job.offsetLeft - (job.parentNode.clientWidth - job.offsetWidth) / 2;
  preview();
}

if ($("#draft")) begin();
