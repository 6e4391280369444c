// What becomes of a press: progress, one request only, and then "done" or the error, in place.
import { keepFocus } from "./focus.js";
import { fromProxy, hold, textOf, update } from "./live.js";
import { edited, forget } from "./morph.js";
import "./notes.js";
import { block, blockTaps, steady } from "./steady.js";

const READING = { done: 2000, problem: 5000 }; // ms for which an item stays, so that it can be read
const NO_ANSWER = "agentd cannot be reached, so this may not have been done. Try again in a moment.";
const presses = new WeakMap(); // a request → its press
const marks = new Map(); // the words shown over a control that worked → { control, lift }
const problems = new WeakMap(); // a form or control → its error
let settle, refocus;

function begin({ detail: { elt, xhr, requestConfig } }) {
  const event = requestConfig.triggeringEvent;
  const button = elt.matches("button") ? elt : event?.submitter;
  const control = button ?? (event?.type === "submit" ? elt.querySelector("button:not([type=button])") : null);
  const form = elt.closest("form");
  const item = elt.closest(".item[id]") ?? form ?? elt;
  const lifts = [];
  if (control) {
    const rivals = control.type === "submit" && form ? [...form.querySelectorAll("button:not([type=button])")] : [control];
    if (control.closest("main")) lifts.push(hold(item));
    lifts.push(...rivals.filter((each) => each.id !== "kill").map((each) => block(each)));
    control.setAttribute("aria-busy", true);
    // Safari gives a tapped button no focus.
    if (document.activeElement.matches("body, main")) control.focus({ preventScroll: true });
    clearProblem(form ?? elt);
  }
  const sent = form && (elt === form || control?.type === "submit") && edited.delete(form);
  presses.set(xhr, { elt, control, form, item, lifts, sent });
}

function end({ detail: { xhr, target } }) {
  const press = presses.get(xhr);
  if (!presses.delete(xhr)) return;
  const { elt, control, form, lifts, sent } = press;
  const next = xhr.getResponseHeader("HX-Redirect");
  // It is busy until the next page is there. A place on this page is no next page.
  if (next) return void (next.startsWith(`${location.pathname}${location.search}#`) && location.reload());
  if (xhr.status === 401) return location.reload();
  control?.removeAttribute("aria-busy");
  for (const lift of lifts) lift();
  // An answer may be quicker than a double tap, whose second answer would replace it.
  if (control && xhr.status === 200) blockTaps(control);
  // After a conflict the owner has been told, so the form may take the newer version.
  if (sent && ![204, 409].includes(xhr.status)) edited.add(form);
  if (xhr.status === 204) {
    const submitted = elt === form || control?.type === "submit";
    if (control?.closest("main") && control.textContent.trim()) markDone(press);
    // Only once its fields have their new defaults, or a saved form would show the old ones.
    if (form && submitted) update(() => edited.has(form) || HTMLFormElement.prototype.reset.call(form));
  } else if (xhr.status === 200 && control?.isConnected && control.closest("[data-done]")) {
    markDone(press);
  } else if (xhr.status >= 400 || (!xhr.status && control)) {
    const unreachable = !xhr.status || fromProxy(xhr.status, xhr.getResponseHeader("Content-Security-Policy"));
    showProblem(press, target, unreachable ? NO_ANSWER : textOf(xhr.responseText));
  }
  if (control && (xhr.status !== 204 || !control.closest("main"))) update();
}

function markDone({ control, form, item }) {
  const fallback = form?.matches(".fields") ? "Saved" : "Done";
  const mark = Object.assign(document.createElement("span"), { className: "worked" });
  mark.setAttribute("role", "status");
  mark.textContent = control.closest("[data-done]")?.dataset.done ?? fallback;
  const release = hold(item);
  marks.set(mark, { control, item, lifts: [block(control)] });
  control.after(mark);
  cover(mark);
  setTimeout(() => release() && update(() => unmark(mark)), READING.done);
}

// The words lie over the control, so that nothing has to make room for them.
function cover(mark) {
  const { control } = marks.get(mark);
  if (!control.offsetWidth) return mark.removeAttribute("style");
  const { style } = mark;
  Object.assign(style, { position: "absolute", left: 0, top: 0, minWidth: `${control.offsetWidth}px`, minHeight: `${control.offsetHeight}px` });
  const [from, to] = [mark, control].map((each) => each.getBoundingClientRect());
  const x = to.right > innerWidth * 0.7 ? Math.max(to.right - from.width, 0) : Math.min(to.x, innerWidth - from.width);
  Object.assign(style, { left: `${x - from.x}px`, top: `${to.y - from.y}px` });
}

function unmark(mark) {
  for (const lift of marks.get(mark)?.lifts ?? []) lift();
  marks.delete(mark);
  mark.remove();
}

function clearProblem(source) {
  if (!problems.has(source)) return;
  const settle = steady();
  problems.get(source).remove();
  problems.delete(source);
  for (const field of source.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
  settle();
}

// The daemon starts with a field's name, as in "every: …". The owner knows it by its label.
function pointAtField(form, text) {
  const [, name, rest] = text.match(/^([\w.]+): (.*)/s) ?? [];
  const field = name && form?.querySelector(`[name="${name}" i]:not([type=hidden])`);
  if (!field) return text;
  field.setAttribute("aria-invalid", true);
  field.closest("details")?.setAttribute("open", "");
  const label = field.getAttribute("aria-label") ?? field.labels[0]?.firstChild.textContent.trim();
  return label ? `${label}: ${rest}` : text;
}

function showProblem({ elt, control, form, item }, target, text) {
  if (!elt.isConnected || !elt.closest("main")) return complain(text);
  clearProblem(form ?? elt);
  const settle = steady();
  const note = badNote(control ? pointAtField(form, text) : text);
  if (!control && !target.matches("form, :has(form, input)")) {
    target.replaceChildren(note); // instead of what it fetches by itself, such as a preview
    forget(target);
  } else {
    const row = (control ?? elt).closest(".actions, .inline, p");
    if (row) row.after(note);
    else if (control && form) control.after(note);
    else (form ?? elt.parentNode).append(note);
    note.classList.add("problem");
    problems.set(form ?? elt, note);
    if (control) note.scrollIntoView({ block: "nearest" });
    const release = hold(item);
    setTimeout(() => release() && update(), READING.problem);
  }
  settle();
}

on("htmx:configRequest", ({ detail }) => {
  Object.assign(detail.headers, csrf);
  // A browser leaves an unticked box out, which an edit would take for "as it was".
  if (!/^\/console\/do\/.*\/edit$/.test(detail.path)) return;
  const boxes = detail.elt.closest("form")?.querySelectorAll("[type=checkbox][value=true]:not(:checked, :disabled)");
  for (const { name } of boxes ?? []) detail.parameters[name] = "false";
});
on("htmx:beforeSend", begin);
on("htmx:afterRequest", end);
on("htmx:beforeSwap", () => ([settle, refocus] = [steady(), keepFocus()]));
on("htmx:afterSettle", ({ target }) => refocus(target)); // by then an autofocus has had its turn
on("htmx:afterSwap", ({ target }) => {
  forget(target);
  settle();
});
on("input", ({ target: { form } }) => {
  if (!form) return;
  edited.add(form);
  for (const [mark, { control }] of marks) if (control.form === form) unmark(mark); // it is no longer saved
});
on("leaving", ({ target }) => {
  const done = [...marks.values()].find(({ item }) => item === target);
  if (!done) return;
  target.classList.add("leaving");
  done.lifts.push(() => target.classList.remove("leaving"), ...[...target.querySelectorAll("button")].map((each) => block(each)));
});
addEventListener("pageshow", ({ persisted }) => persisted && location.reload()); // it was left busy
on("updated", () => [...marks.keys()].forEach(cover));
