// No control moves under a finger: one that has just moved, appeared or changed its meaning ignores
// presses for a moment. Kill always works.
const MOMENT = 800; // ms: longer than a double tap, and than it takes to stop a finger
const NUDGE = 6; // px that a control may move and still be under the same finger
const CONTROLS = "button:not(#kill, #more), main :is(a[href], summary, [type=checkbox], [type=radio])";
const blocks = new WeakMap(); // a control → why it ignores presses

// Returns what lifts the block. A move misleads only a finger, so keys may be let through.
export function block(control, { keys = true } = {}) {
  const reasons = blocks.get(control) ?? new Set();
  const reason = { keys };
  blocks.set(control, reasons.add(reason));
  control.setAttribute("aria-disabled", true);
  return () => reasons.delete(reason) && !reasons.size && control.removeAttribute("aria-disabled");
}

export function blockTaps(control) {
  setTimeout(block(control, { keys: false }), MOMENT);
}

function survey() {
  const seen = new Map();
  for (const control of document.querySelectorAll(CONTROLS)) {
    const { x, y, bottom, width } = control.getBoundingClientRect();
    const meaning = ["hx-post", "hx-vals", "href"].map((name) => control.getAttribute(name)).join();
    if (width && bottom > 0 && y < innerHeight) seen.set(control, { x, y, meaning });
  }
  return seen;
}

// Call it before the page changes, and what it returns afterwards.
export function steady() {
  const before = survey();
  return () => {
    for (const [control, now] of survey()) {
      const was = before.get(control);
      const keys = Boolean(was) && was.meaning !== now.meaning;
      if (keys || !was || Math.hypot(was.x - now.x, was.y - now.y) > NUDGE) setTimeout(block(control, { keys }), MOMENT);
    }
  };
}

function ignoreIfBlocked(event) {
  const control = event.target.closest("[aria-disabled]") ?? event.target.closest("label")?.control;
  const byFinger = event.detail > 0;
  if (![...(blocks.get(control) ?? [])].some(({ keys }) => keys || byFinger)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  control.animate({ opacity: [0.4, 1] }, 300); // so that it is seen not to have counted
}

on("click", ignoreIfBlocked, { capture: true });
// The second tap on whatever opened this page must not act on it.
for (const control of survey().keys()) {
  if (control.matches("button[hx-post], [hx-post] button")) blockTaps(control);
}
