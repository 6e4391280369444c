// Following an alert's link counts as reading it.
function followed({ target }) {
  const alert = target.closest("a[href^=http]")?.closest(".entry.unread");
  if (!alert) return;
  // If this fails, the alert stays unread, and shows that.
  fetch(alert.dataset.read, { method: "POST", headers: csrf, keepalive: true }).then(refresh, refresh);
}

on("click", followed);
on("auxclick", (event) => event.button === 1 && followed(event));
