// Draws each `.chart` from the JSON beside it, in the page's colours, and again when either changes.

const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
const NARROW = 480; // pixels
const TIME_LABEL = 110; // the widest, with room around it
const drawn = new WeakMap();
let loading;

function loadPlotly() {
  return (loading ??= new Promise((resolve, reject) => {
    const script = document.createElement("script");
    Object.assign(script, { src: document.body.dataset.plotly, onload: resolve, onerror: reject });
    document.head.append(script);
  }));
}

const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function withColours(key, value) {
  const name = key.endsWith("color") && typeof value === "string" && value.match(/^var\((--[\w-]+)\)$/);
  return name ? token(name[1]) : value;
}

function theme() {
  const [ink, muted, line, surface] = ["--ink", "--muted", "--line", "--surface"].map(token);
  const title = { standoff: 8, font: { size: 12 } };
  const axis = { gridcolor: line, linecolor: line, zerolinecolor: line, automargin: true, title };
  return {
    data: { scatter: DASHES.map((dash) => ({ line: { width: 2, dash } })) },
    layout: {
      font: { family: token("--sans"), size: 11.5, color: muted },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      colorway: [1, 2, 3, 4, 5, 6, 7, 8].map((n) => token(`--series-${n}`)),
      margin: { l: 8, r: 8, t: 16, b: 8 },
      xaxis: { ...axis, showgrid: false, showline: true, spikecolor: muted, spikethickness: 1 },
      yaxis: { ...axis, ticklabelstandoff: 6 },
      legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom", maxheight: 0.4, font: { color: ink, size: 10.5 } },
      hovermode: "x unified",
      hoverlabel: { bgcolor: surface, bordercolor: line, font: { color: ink }, namelength: 40 },
    },
  };
}

// Adjusts tick counts and legend names to the chart's width, which the server does not know.
function fit(data, layout, width) {
  if (layout.xaxis?.type === "date") layout.xaxis.nticks = Math.max(3, Math.floor(width / TIME_LABEL));
  if (width < NARROW) for (const trace of data) trace.name = trace.meta?.short ?? trace.name;
}

const widths = new WeakMap();
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (!target.isConnected) resizing.unobserve(target);
    else if (widths.get(target) !== target.clientWidth) draw(target, true);
  }
});

async function draw(chart, force) {
  const source = document.getElementById(`${chart.id}-figure`)?.textContent;
  // Skip the redraw if nothing changed, or if it would clear a range that the user has selected.
  if (!source || (!force && (drawn.get(chart) === source || chart.matches(":active, [data-held]")))) return;
  const first = !drawn.has(chart);
  drawn.set(chart, source);
  await loadPlotly();
  const { data = [], layout = {} } = JSON.parse(source, withColours);
  widths.set(chart, chart.clientWidth);
  fit(data, layout, chart.clientWidth);
  const config = { displayModeBar: false, responsive: true, showTips: false };
  // On a touch screen a drag must go on scrolling the page.
  const selects = chart.matches("[data-selectable]") && !matchMedia("(pointer: coarse)").matches;
  const handling = { dragmode: selects && "select", selectdirection: "h" };
  await Plotly.react(chart, data, { template: theme(), ...handling, ...layout, uirevision: "kept" }, config);
  if (!first) return;
  resizing.observe(chart);
  chart.dispatchEvent(new CustomEvent("chart:ready", { bubbles: true }));
}

export function drawCharts(force = false) {
  for (const chart of document.querySelectorAll(".chart")) draw(chart, force);
}

drawCharts();
document.addEventListener("htmx:afterSettle", () => drawCharts());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(true));
