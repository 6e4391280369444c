// Following an alert's link counts as reading it.
function followed({ target }) {
  const alert = target.closest("a[href^=http]")?.closest(".entry.unread");
  if (!alert) return;
  // If this fails, the alert stays unread, and shows that.
  fetch(alert.dataset.read, { method: "POST", headers: csrf, keepalive: true }).then(refresh, refresh);
}

on("click", followed);
on("auxclick", (event) => event.button === 1 && followed(event));

// The list of the unread keeps what is read in it, until the owner loads it anew.
const since = $("#shelf")?.dataset.since;
if (since) {
  const address = new URL(location);
  if (address.searchParams.has("since") && performance.getEntriesByType("navigation")[0].type === "reload") {
    address.searchParams.delete("since");
    location.replace(address);
  } else {
    address.searchParams.set("since", since);
    history.replaceState(null, "", address);
  }
}
