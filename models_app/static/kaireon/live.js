// Refreshes a page's marked regions, except one that the user is busy with.

const PERIOD = 3000;
const LABELS = { live: "Live", stopped: "Not refreshing", failing: "Reconnecting", gone: "Renamed or deleted" };
const button = document.getElementById("live");
let scrolled = []; // the places of the tables and menus in the region that is being replaced

function show(state) {
  button.dataset.state = state;
  button.textContent = LABELS[state];
}

function refresh() {
  if (["live", "failing"].includes(button.dataset.state) && !document.hidden) htmx.trigger(button, "refresh");
}

function isInUse(region) {
  const selection = getSelection();
  const focused = region.querySelector(":focus-visible");
  return (
    region.matches(":active") ||
    (!selection.isCollapsed && selection.containsNode(region, true)) ||
    (focused && !focused.id) // htmx restores focus by id
  );
}

if (button) {
  setInterval(refresh, PERIOD);
  document.addEventListener("visibilitychange", refresh);
  button.addEventListener("click", () => {
    show(button.dataset.state === "stopped" ? "live" : "stopped");
    refresh();
  });
  button.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (button.dataset.state === "stopped") return;
    if (detail.xhr.status === 403) location.reload(); // which says why
    show(detail.successful ? "live" : detail.xhr.status === 404 ? "gone" : "failing");
    document.getElementById("gone")?.toggleAttribute("hidden", button.dataset.state !== "gone");
  });
  document.addEventListener("htmx:oobBeforeSwap", (event) => {
    if (isInUse(event.detail.target)) event.preventDefault();
    for (const { id } of event.detail.target.querySelectorAll("details[open][id]")) {
      event.detail.fragment.querySelector(`#${CSS.escape(id)}`)?.setAttribute("open", "");
    }
    const scrollers = event.detail.target.querySelectorAll(".table-wrap[id], .menu > [id]");
    scrolled = [...scrollers].map(({ id, scrollLeft, scrollTop }) => [id, scrollLeft, scrollTop]);
  });
  document.addEventListener("htmx:oobAfterSwap", () => {
    for (const [id, left, top] of scrolled.splice(0)) document.getElementById(id)?.scrollTo(left, top);
  });
}
