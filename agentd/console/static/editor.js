// The preview of a Loop, while its form is filled in.
const draft = $("#draft");

draft.addEventListener("input", () => htmx.trigger("#preview", "drafted"));
on("htmx:confirm", (event) => {
  if (event.target.id !== "preview") return;
  const { kind, source, options } = draft.elements;
  // A command that is half typed must not run, nor a half-typed address get a login or a body.
  const sends = /password|headers|proxy|method|body/.test(options.value);
  if (!source.value || sends || ["command", "script"].includes(kind.value)) event.preventDefault();
});
