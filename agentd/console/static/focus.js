// The focus never falls off the page: when its control goes, it lands on the result, or else on a
// line in the control's place that says what happened. That is never a control, so a second press
// decides nothing.
const canHold = (element) => element.isConnected && element.checkVisibility?.() !== false && !element.disabled;

export function land(element, options = { preventScroll: true }) {
  element.tabIndex = -1;
  element.focus(options);
}

function whatHappened(focused) {
  if (focused.matches(".place")) return focused.textContent;
  const item = focused.closest(".item");
  const done = (item ?? focused.parentNode).querySelector(".worked")?.textContent;
  const name = (item?.querySelector("h2, h3") ?? item?.firstElementChild ?? focused).textContent;
  return `${done ?? "No longer here"}: ${name.replace(/\s+/g, " ").trim().slice(0, 200)}`;
}

function placeholder(parent, words) {
  const place = document.createElement(parent.matches("ul, ol") ? "li" : "span");
  Object.assign(place, { className: "place", textContent: words });
  // A window that loses the focus blurs it too, and will give the focus back.
  place.onblur = () => setTimeout(() => place === document.activeElement || place.remove());
  return place;
}

// Call it before the page changes, and what it returns afterwards, with the result if there is one.
export function keepFocus() {
  const focused = document.activeElement;
  if (focused === document.body) return () => {};
  const words = whatHappened(focused);
  const selector = focused.closest("[data-result]")?.dataset.result;
  const path = [];
  for (let node = focused; node !== document.body; node = node.parentNode) {
    const siblings = [...node.parentNode.children];
    path.push({ parent: node.parentNode, before: siblings.slice(0, siblings.indexOf(node)) });
  }
  return (result = selector && $(selector)) => {
    if (canHold(focused) || ![focused, document.body].includes(document.activeElement)) return;
    if (result && canHold(result)) return land(result);
    const { parent, before } = path.find(({ parent }) => canHold(parent));
    const place = placeholder(parent, words);
    const previous = before.findLast((each) => each.parentNode === parent);
    if (previous) previous.after(place);
    else parent.prepend(place);
    land(place);
  };
}
