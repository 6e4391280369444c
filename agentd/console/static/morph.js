// Applies what changed between two versions of a page from the server, and nothing else. Whatever
// the owner or a script did to the page meanwhile stays: typing, ticks, focus, open <details>.
const served = new WeakMap(); // a node of the page → the server's last version of it
export const edited = new WeakSet(); // forms with changes that have not been sent

export function remember(node, version = node.cloneNode(true)) {
  served.set(node, version);
  node.childNodes.forEach((child, index) => remember(child, version.childNodes[index]));
}

// From now on, updates leave this element alone.
export const forget = (element) => served.delete(element);

// A form's `id` property may be its field of that name.
export const idOf = (node) => node.getAttribute?.("id");

// What must agree for one node to become another, so that typing never passes to another thing.
function kind(node) {
  const marks = { FORM: ["hx-post"], INPUT: ["name", "type"], TEXTAREA: ["name"], SELECT: ["name"], OPTION: ["value"] };
  const names = [...(marks[node.nodeName] ?? []), ...(node.matches?.("[type=checkbox], [type=radio]") ? ["value"] : [])];
  return [node.nodeName, ...names.map((name) => node.getAttribute(name))].join();
}

const landmark = (node) => node.querySelector?.("h2, summary")?.textContent.replace(/\d/g, "");
const LIKENESSES = [
  (was, next) => was.isEqualNode(next),
  (was, next) => kind(was) === kind(next) && landmark(was) === landmark(next),
  (was, next) => kind(was) === kind(next),
];

export function morph(root, version) {
  const named = new Map([...root.querySelectorAll("[id]")].map((each) => [idOf(each), each]));

  function update(node, next) {
    const was = served.get(node);
    if (!was || was.isEqualNode(next)) return;
    // A hidden field says which version is being edited, so it stays with the typing.
    if (node.type === "hidden" && edited.has(node.form)) return void (next.value = was.value);
    served.set(node, next);
    if (!node.attributes) return void (node.data = next.data);
    const chosen = node.nodeName === "SELECT" && !node.multiple && node.value !== was.value && node.value;
    for (const { name } of was.attributes) if (!next.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of next.attributes) if (was.getAttribute(name) !== value) node.setAttribute(name, value);
    if (was.hasAttribute("open") && edited.has(node.querySelector("form"))) node.open = true;
    fill(node, next);
    if (chosen !== false && edited.has(node.form)) node.value = chosen;
  }

  function create(next) {
    const node = document.importNode(next, false);
    served.set(node, next);
    if (node.attributes) fill(node, next);
    return node;
  }

  function fill(parent, next) {
    const old = [...parent.childNodes].filter((node) => served.has(node));
    const versions = [...next.childNodes];
    const free = new Set(old.filter((node) => !idOf(node)));
    const kept = versions.map((each) => {
      const node = named.get(idOf(each));
      if (node?.nodeName === each.nodeName && !node.contains(parent) && named.delete(idOf(each))) return node;
    });
    for (const alike of LIKENESSES) {
      versions.forEach((each, index) => {
        if (kept[index] || idOf(each)) return;
        free.delete((kept[index] = [...free].find((node) => alike(served.get(node), each))));
      });
    }
    for (const node of old) if (!kept.includes(node)) node.remove();
    kept.forEach((node, index) => node && update(node, versions[index]));
    arrange(parent, versions.map((each, index) => kept[index] ?? create(each)));
  }

  const focused = document.activeElement;
  update(root, version);
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

// An element that is moved loses its focus and its scroll, so elements are placed before text is.
function arrange(parent, nodes) {
  for (const some of [nodes.filter((node) => node.attributes), nodes]) {
    some.reduceRight((after, node) => {
      const ahead = !after || node.compareDocumentPosition(after) & Node.DOCUMENT_POSITION_FOLLOWING;
      const placed = node.parentNode === parent && (node.attributes ? ahead : node.nextSibling === after);
      if (!placed) parent.insertBefore(node, after);
      return node;
    }, null);
  }
}
