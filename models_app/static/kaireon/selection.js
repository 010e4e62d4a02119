// Dragging across a chart previews the retraction of that range of time.

const panel = document.getElementById("selection");
const ready = new Set();

// A chart's time is the user's clock time, without trailing zero parts. This gives its instant, to the second.
function toInstant(time) {
  const clock = (time + "0000-01-01 00:00:00".slice(time.length)).slice(0, 19).replace(" ", "T");
  return new Date(panel.dataset.zone === "UTC" ? `${clock}Z` : clock).toISOString().replace(".000", "");
}

function release(chart) {
  if (!chart.hasAttribute("data-held")) return;
  chart.removeAttribute("data-held");
  Plotly.update(chart, { selectedpoints: null }, { selections: [] });
}

function clear() {
  ready.forEach(release);
  panel.replaceChildren();
}

function preview(chart, range) {
  for (const other of ready) if (other !== chart) release(other);
  chart.setAttribute("data-held", "");
  const [start, end] = range.map(toInstant).sort();
  htmx.ajax("GET", `${panel.dataset.preview}?${new URLSearchParams({ start, end })}`, { source: panel, target: panel });
}

function watch(chart) {
  ready.add(chart);
  chart.on("plotly_selected", (selected) => selected?.range && preview(chart, selected.range.x));
  chart.on("plotly_deselect", clear);
}

if (panel) {
  document.addEventListener("chart:ready", ({ target }) => target.matches("[data-selectable]") && watch(target));
  panel.addEventListener("click", ({ target }) => target.matches("[data-clear-selection]") && clear());
  document.addEventListener("keydown", ({ key }) => key === "Escape" && clear());
}
