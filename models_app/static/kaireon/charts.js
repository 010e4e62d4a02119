// Draws each `.chart` from the JSON beside it, in the page's colours, and again when either changes.

const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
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
      legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom", font: { color: ink } },
      hovermode: "x unified",
      hoverlabel: { bgcolor: surface, bordercolor: line, font: { color: ink }, namelength: 40 },
    },
  };
}

async function draw(chart, force) {
  const source = document.getElementById(`${chart.id}-figure`)?.textContent;
  // Drawing again would take a selection out of the user's hands.
  if (!source || (!force && (drawn.get(chart) === source || chart.matches(":active, [data-held]")))) return;
  const first = !drawn.has(chart);
  drawn.set(chart, source);
  await loadPlotly();
  const { data, layout } = JSON.parse(source, withColours);
  const config = { displayModeBar: false, responsive: true, showTips: false };
  // On a touch screen a drag must go on scrolling the page.
  const selects = chart.matches("[data-selectable]") && !matchMedia("(pointer: coarse)").matches;
  const handling = { dragmode: selects && "select", selectdirection: "h" };
  await Plotly.react(chart, data, { template: theme(), ...handling, ...layout, uirevision: "kept" }, config);
  if (first) chart.dispatchEvent(new CustomEvent("chart:ready", { bubbles: true }));
}

export function drawCharts(force = false) {
  for (const chart of document.querySelectorAll(".chart")) draw(chart, force);
}

drawCharts();
document.addEventListener("htmx:afterSettle", () => drawCharts());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(true));
