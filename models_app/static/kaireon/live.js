// Refreshes a page's marked regions, except one that the user is busy with.

const PERIOD = 3000;
const LABELS = { live: "Live", stopped: "Not refreshing", failing: "Reconnecting" };
const button = document.getElementById("live");

function show(state) {
  button.dataset.state = state;
  button.textContent = LABELS[state];
}

function refresh() {
  if (button.dataset.state !== "stopped" && !document.hidden) htmx.trigger(button, "refresh");
}

function isInUse(region) {
  const selection = getSelection();
  const focused = region.querySelector(":focus-visible");
  return (
    region.matches(":active") ||
    (!selection.isCollapsed && selection.containsNode(region, true)) ||
    // htmx restores focus by id, but receipts' ids are row numbers, which a refresh gives to other receipts.
    (focused && (!focused.id || region.id === "receipt-lines"))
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
    if (button.dataset.state !== "stopped") show(detail.successful ? "live" : "failing");
  });
  document.addEventListener("htmx:oobBeforeSwap", (event) => {
    if (isInUse(event.detail.target)) event.preventDefault();
  });
}
