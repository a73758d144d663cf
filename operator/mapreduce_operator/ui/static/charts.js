// Draws each element's data-chart with Plotly, in the page's theme, and again when it changes.
// Plotly is slow to load and to draw, so only charts that are in view are drawn.

// Plotly's toolbar offers to upload the chart, which must never leave this machine.
const CONFIG = {
  displayModeBar: false,
  showSendToCloud: false,
  doubleClick: "autosize",
  doubleClickDelay: 500,
};

let drawn = new WeakMap();
let dragging = false;
let openingLog;
let loading;

const inView = new Set();
const views = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) inView.add(target);
    else inView.delete(target);
  }
  inView.forEach(draw);
});

function loadPlotly() {
  return new Promise((onload) => {
    const script = document.createElement("script");
    document.head.append(Object.assign(script, { src: "/plotly.min.js", onload }));
  });
}

// A card also narrows when another appears beside it, which is no change to the window.
const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.isConnected) fit(target);
  }
});

function fit(figure) {
  const plot = figure.firstElementChild;
  if (plot.layout.width !== figure.clientWidth) Plotly.relayout(plot, { width: figure.clientWidth });
}

const style = getComputedStyle(document.body);
const colour = (name) => style.getPropertyValue(name);

function themed(layout) {
  const axis = { automargin: true, gridcolor: colour("--line"), zeroline: false, ticklabelstandoff: 4 };
  return {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: style.fontFamily, size: 12, color: colour("--quiet") },
    hoverlabel: { bgcolor: colour("--card"), font: { color: colour("--text") } },
    margin: { l: 8, r: 8, t: layout.showlegend ? 36 : 8, b: 24 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    showlegend: false,
    // While this stays the same, Plotly keeps the reader's zoom and hidden series.
    uirevision: "kept",
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
}

async function draw(figure) {
  await (loading ??= loadPlotly());
  const text = figure.dataset.chart;
  if (drawn.get(figure) === text || dragging) return;
  drawn.set(figure, text);
  const { data, layout } = JSON.parse(text);
  for (const trace of data) trace.textfont = { color: colour("--text") };
  const fitted = themed({ ...layout, width: figure.clientWidth });
  const plot = await Plotly.react(figure.firstElementChild, data, fitted, CONFIG);
  widths.observe(figure);
  if (!figure.dataset.log) return;
  plot.removeAllListeners("plotly_click");
  plot.on("plotly_click", ({ points, event }) => {
    if (event.detail > 1 || !points[0].customdata) return;
    // The click may yet be the first half of a double click, which zooms out.
    const log = `${figure.dataset.log}?${new URLSearchParams(points[0].customdata)}`;
    openingLog = setTimeout(() => location.assign(log), CONFIG.doubleClickDelay);
  });
}

function drawAll() {
  for (const figure of document.querySelectorAll("[data-chart]")) views.observe(figure);
  inView.forEach(draw);
}

document.addEventListener("updated", drawAll);
document.addEventListener("pointerdown", () => clearTimeout(openingLog));
// Drawing in the middle of a drag would end it.
for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  document.addEventListener(type, (event) => (dragging = event.buttons === 1));
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  drawn = new WeakMap();
  drawAll();
});
drawAll();
