// The chat: sending, the streamed reply, and keeping to the end of the page.
import { land } from "./focus.js";
import { textOf } from "./live.js";

const composer = $("#composer");
const { text, files: picker } = composer.elements;
const attached = $("#attached");
const [MOST_FILES, MOST_MIB] = [Number(picker.dataset.most), Number(picker.dataset.mib)];
const DRAFT = "agentd-chat-draft";
const UNSURE = "agentd cannot be reached. If your message does not appear above, send it again.";
const sending = new Set(); // the messages that agentd has yet to confirm
const toEnd = () => scrollTo(0, document.body.scrollHeight);
const atEnd = () => innerHeight + scrollY > document.body.scrollHeight - 80;
const chosen = () => [...attached.children].map((chip) => chip.file);
const object = (why) => ($("#objection").textContent = why);
let following;
let lastSaid = Number(composer.dataset.last);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const parts = (rest + piece.value).split("\n");
    rest = parts.pop();
    yield* parts.map((part) => JSON.parse(part));
  }
}

const upload = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, content: reader.result.split(",").pop() });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

// What is typed, and what has yet to arrive, outlasts the page.
function keep() {
  const unsent = [...[...sending].map((each) => each.said), text.value].filter(Boolean).join("\n");
  if (unsent) localStorage.setItem(DRAFT, unsent);
  else localStorage.removeItem(DRAFT);
}

// The page's policy allows no picture from a file, so it is drawn.
async function thumbnail(file, chip) {
  const picture = await createImageBitmap(file).catch(() => null);
  if (!picture) return;
  const canvas = make("canvas", { width: 80, height: 80 });
  const side = Math.min(picture.width, picture.height);
  const corner = [(picture.width - side) / 2, (picture.height - side) / 2];
  canvas.getContext("2d").drawImage(picture, ...corner, side, side, 0, 0, 80, 80);
  picture.close();
  chip.prepend(canvas);
}

function attach(files) {
  const stays = atEnd();
  for (const file of files) {
    const remove = make("button", { type: "button", ariaLabel: `Remove ${file.name}` }, "×");
    const chip = make("li", { file }, make("span", {}, file.name), remove);
    remove.onclick = ({ detail: taps }) => {
      if (taps > 1) return; // the next file has moved under the finger
      chip.remove();
      picker.focus();
      object(excess());
    };
    attached.append(chip);
    if (file.type.startsWith("image/")) thumbnail(file, chip);
  }
  object(excess());
  if (stays) toEnd();
}

function excess() {
  const files = chosen();
  if (files.length > MOST_FILES) return `Up to ${MOST_FILES} files can go at a time. Remove some.`;
  const size = files.reduce((sum, file) => sum + file.size, 0) / 2 ** 20;
  return size > MOST_MIB ? `That is ${Math.ceil(size)} MB, and ${MOST_MIB} can go at a time.` : "";
}

async function refusal(response) {
  const isProxy = !response.headers.has("Content-Security-Policy");
  return isProxy ? `a server on the way answered ${response.status}.` : textOf(await response.text());
}

// An older page would never show the message.
function toNewest() {
  if (!location.search) return;
  history.replaceState(null, "", location.pathname);
  refresh();
}

function settled(message) {
  sending.delete(message);
  keep();
}

async function say(event) {
  event.preventDefault();
  const [said, files] = [text.value, chosen()];
  if ((!said.trim() && !files.length) || excess()) return;
  const message = { said };
  const words = [said, ...files.map((file) => file.name)].filter(Boolean).join("\n");
  const own = make("p", { className: "bubble owner text", message }, words);
  const answer = make("p", { className: "bubble text writing" });
  const giveBack = (why) => {
    text.value = [said, text.value].filter(Boolean).join("\n");
    attach(files);
    settled(message);
    object(why);
  };
  sending.add(message);
  text.value = "";
  attached.replaceChildren();
  object("");
  $("#streamed").append(own, answer);
  toNewest();
  toEnd();
  try {
    const body = JSON.stringify({ text: said, files: await Promise.all(files.map(upload)) });
    const headers = { ...csrf, "HX-Request": "true" };
    const response = await fetch("/console/chat", { method: "POST", headers, body });
    if (!response.ok) throw new Error(await refusal(response));
    for await (const line of lines(response)) {
      if (line.error) throw new Error(line.error.message);
      settled(message);
      const stays = atEnd();
      if (!("reply" in line)) answer.append(line.text);
      if (line.failed) giveBack("Your message is back here, to send again.");
      if (stays) toEnd();
    }
    if (sending.has(message)) throw new TypeError("the answer was cut off");
  } catch (error) {
    const isCut = error instanceof TypeError;
    if (sending.has(message)) giveBack(isCut ? UNSURE : `Not sent: ${error.message}`);
    else if (!isCut) object(error.message);
  }
  own.remove();
  answer.remove();
  refresh();
}

composer.addEventListener("submit", say);
text.addEventListener("input", keep);
text.addEventListener("keydown", (event) => {
  // A phone's keyboard has no Shift+Enter for a new line.
  const isTouch = matchMedia("(pointer: coarse)").matches;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch) return;
  event.preventDefault();
  composer.requestSubmit();
});
picker.addEventListener("change", () => {
  attach(picker.files);
  picker.value = "";
});
for (const [name, source] of [["paste", "clipboardData"], ["drop", "dataTransfer"]]) {
  on(name, (event) => {
    // Text that is copied from a document comes with a picture of itself.
    if (!event[source].files.length || (name === "paste" && event[source].getData("text"))) return;
    event.preventDefault();
    attach(event[source].files);
  });
}
on("click", (event) => {
  const { last } = event.target.dataset;
  const newest = last && event.target.matches(".skip") && [...document.querySelectorAll(last)].pop();
  if (!newest) return;
  event.preventDefault();
  land(newest, {});
});
on("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
on("updating", () => (following = atEnd()));
on("updated", () => {
  // Messages are stored in the order of sending, so each new one takes the place of the oldest.
  for (const stored of document.querySelectorAll("#talk .owner")) {
    const id = Number(stored.dataset.id);
    if (id <= lastSaid) continue;
    lastSaid = id;
    const own = $("#streamed .owner");
    if (own?.message.said.trim() === stored.querySelector(".said").textContent) settled(own.message);
    own?.remove();
  }
  if (following) toEnd();
});
text.value ||= localStorage.getItem(DRAFT) ?? "";
toEnd();
