// The charts come ready-made from Python. Only their text and grid colours follow the reader's theme.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const darkMode = matchMedia("(prefers-color-scheme: dark)");
const themeColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function themed(layout) {
  const axis = { gridcolor: themeColour("rule"), zerolinecolor: themeColour("quiet") };
  const template = {
    layout: {
      font: { family: "system-ui, sans-serif", size: 13, color: themeColour("ink") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      xaxis: axis,
      yaxis: axis,
    },
    data: { bar: [{ error_x: { color: themeColour("ink") } }] },
  };
  return { ...layout, template };
}

async function drawCharts() {
  for (const holder of document.querySelectorAll("[data-chart]")) {
    const chart = JSON.parse(holder.dataset.chart);
    await Plotly.react(holder, chart.data, themed(chart.layout), { staticPlot: true, responsive: true });
    await new Promise((resume) => setTimeout(resume)); // There may be hundreds, and the page stays usable meanwhile.
  }
}

darkMode.addEventListener("change", drawCharts);
drawCharts();
