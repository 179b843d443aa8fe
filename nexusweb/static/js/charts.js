// Draws each components/chart.html with Plotly, in the colours of the theme in use.

const CONFIG = { displayModeBar: false, showSendToCloud: false, showTips: false, doubleClick: false };
const TICK_WIDTH_PX = 76;
const AXIS = { fixedrange: true, zeroline: false, automargin: true, ticklabelstandoff: 6 };

let plotly;

function loadPlotly() {
  plotly ??= new Promise((resolve) => {
    const script = document.createElement("script");
    script.src = document.querySelector("[data-plotly]").dataset.plotly;
    script.onload = () => resolve(window.Plotly);
    document.head.append(script);
  });
  return plotly;
}

function withColours(plot, figure) {
  const resolve = (variable) => {
    plot.style.color = variable;
    return getComputedStyle(plot).color;
  };
  const isColour = (key) => key.endsWith("color");
  return JSON.parse(JSON.stringify(figure), (key, value) => (isColour(key) ? resolve(value) : value));
}

// Keeps as many labels as fit, counting back from the latest.
function thinned({ tickvals, ticktext }, width) {
  const step = Math.ceil(tickvals.length / Math.max(2, Math.floor(width / TICK_WIDTH_PX)));
  const fits = (_, index) => (tickvals.length - 1 - index) % step === 0;
  return { tickvals: tickvals.filter(fits), ticktext: ticktext.filter(fits) };
}

function styled(plot, { data, layout }) {
  const family = getComputedStyle(plot).fontFamily;
  return withColours(plot, {
    data,
    layout: {
      ...layout,
      width: plot.clientWidth,
      height: plot.clientHeight,
      margin: { t: 6, r: 18, b: 24, l: 30 },
      font: { family, size: 11, color: "var(--text-3)" },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      showlegend: false,
      dragmode: false,
      bargap: Math.max(0.28, 1 - (44 * layout.xaxis.tickvals.length) / plot.clientWidth),
      hovermode: "closest",
      hoverdistance: data[0].type === "bar" ? 8 : 80,
      hoverlabel: {
        align: "left",
        bgcolor: "var(--surface)",
        bordercolor: "var(--line-strong)",
        font: { family, size: 12, color: "var(--text)" },
      },
      xaxis: { ...AXIS, ...layout.xaxis, ...thinned(layout.xaxis, plot.clientWidth), showgrid: false, tickangle: 0 },
      yaxis: { ...AXIS, nticks: 5, gridcolor: "var(--line)", ...layout.yaxis },
    },
  });
}

function followLinks(plot) {
  plot.on("plotly_hover", ({ points }) => plot.classList.toggle("over-link", Boolean(points[0].customdata)));
  plot.on("plotly_unhover", () => plot.classList.remove("over-link"));
  plot.on("plotly_click", ({ points: [{ customdata: url }], event }) => {
    if (url) open(url, event.ctrlKey || event.metaKey ? "_blank" : "_self");
  });
}

async function draw(plot) {
  const Plotly = await loadPlotly();
  if (!plot.isConnected) return;
  const figure = JSON.parse(document.getElementById(plot.dataset.figure).textContent);
  const isNew = !plot.data;
  await Plotly.react(plot, { ...styled(plot, figure), config: CONFIG });
  if (isNew) followLinks(plot);
  plot.dataset.drawn = "";
}

// An observer reports each new element once, and then whenever its size changes.
const sizes = new ResizeObserver((entries) => entries.forEach(({ target }) => draw(target)));

function drawAll() {
  sizes.disconnect();
  document.querySelectorAll("[data-figure]").forEach((plot) => sizes.observe(plot));
}

drawAll();
document.addEventListener("htmx:afterSettle", drawAll);
document.addEventListener("themechange", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
