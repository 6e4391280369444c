// The chat: sending, the streamed reply, and keeping to the end of the page.
const composer = $("#composer");
const toEnd = () => scrollTo(0, document.body.scrollHeight);
let following;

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

async function say(event) {
  event.preventDefault();
  const { text, files } = composer.elements;
  const said = text.value;
  const chosen = [...files.files];
  if (!said.trim() && !chosen.length) return;
  if (chosen.length > 10 || chosen.reduce((sum, file) => sum + file.size, 0) > 20 * 2 ** 20) {
    return complain("Send up to 10 files and 20 MiB at a time.");
  }
  const streamed = $("#streamed");
  let accepted = false;
  text.value = "";
  complain("");
  streamed.classList.add("open");
  toEnd();
  try {
    const body = JSON.stringify({ text: said, files: await Promise.all(chosen.map(upload)) });
    const response = await fetch("/console/chat", { method: "POST", headers: csrf, body });
    if (!(accepted = response.ok)) throw new Error("That was not sent. Reload, and try again.");
    files.value = "";
    for await (const line of lines(response)) {
      if (line.error) {
        accepted = false;
        throw new Error(line.error.message);
      }
      if (!("reply" in line)) streamed.append(line.text);
      toEnd();
    }
  } catch (error) {
    complain(error instanceof TypeError ? UNREACHABLE : error.message);
    if (!accepted) text.value ||= said;
  }
  streamed.replaceChildren();
  streamed.classList.remove("open");
  refresh();
}

composer.addEventListener("submit", say);
composer.elements.text.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});
on("updating", () => (following = innerHeight + scrollY > document.body.scrollHeight - 80));
on("updated", () => following && toEnd());
toEnd();
