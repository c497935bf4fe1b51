// plotly.js, unpacked when the first plot comes into view, and the look that all plots share.

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "x", "star"];
const CALM_SPAN = 0.4; // of the largest value
const figures = new WeakMap();
let plotly;

function loadPlotly() {
  plotly ??= (async () => {
    const packed = atob(byId("plotly").textContent);
    const bytes = new Uint8Array(packed.length);
    for (let i = 0; i < packed.length; i++) bytes[i] = packed.charCodeAt(i);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    const source = await new Response(stream).arrayBuffer();
    const src = URL.createObjectURL(new Blob([source], { type: "text/javascript;charset=utf-8" }));
    await new Promise((onload, onerror) => document.head.append(h("script", { src, onload, onerror })));
    return window.Plotly;
  })();
  return plotly;
}

const extremes = (values) => [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
const token = (name, element = document.documentElement) =>
  getComputedStyle(element).getPropertyValue(`--${name}`).trim();

// plotly.js reads its labels as a dialect of HTML, and its hover labels as templates.
const inert = (text) => String(text).replace(/[&<>%$]/g, (c) => `&#${c.charCodeAt(0)};`);

function armStyle(name) {
  const place = Math.max(0, data.arms.indexOf(name));
  const colours = token("arms").split(",");
  return { color: colours[place % colours.length].trim(), symbol: SYMBOLS[place % SYMBOLS.length] };
}

function errorBars(points, value, colour) {
  return {
    array: points.map((point) => (point.high ?? value(point)) - value(point)),
    arrayminus: points.map((point) => value(point) - (point.low ?? value(point))),
    color: colour, thickness: 1.5, width: 3,
  };
}

// A range with room around the values, so that a change of a few percent looks small.
function calmRange(values) {
  const [least, most] = extremes(values);
  const pad = Math.max((most - least) * 0.06, (Math.abs(most) * CALM_SPAN - (most - least)) / 2) || 1;
  return [least - pad, most + pad];
}

function axisFor(title, values) {
  const axis = { title: { text: inert(title) } };
  if (typeof values[0] === "string") return { ...axis, type: title === "date" ? "date" : "category" };
  const [least, most] = extremes(values);
  if (least <= 0 || most / least < 8) return axis;
  return { ...axis, type: "log", tickformat: ",~g", dtick: most / least < 100 ? "D2" : Math.ceil(Math.log10(most / least) / 8) };
}

function valueAxis(title, values) {
  const axis = axisFor(title, values);
  return axis.type || !values.length ? axis : { ...axis, range: calmRange(values) };
}

async function paint(element) {
  let Plotly;
  try {
    Plotly = await loadPlotly();
  } catch {
    element.textContent = "This viewer blocks the plots. Save the file and open it in a browser.";
    return;
  }
  if (!element.isConnected) return;
  const { traces, layout } = figures.get(element)();
  const axis = { gridcolor: token("line"), zeroline: false, automargin: true, fixedrange: true };
  await Plotly.react(element, traces, {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: token("text"), family: "system-ui, sans-serif", size: 12 },
    margin: { l: 10, r: 10, t: 30, b: 10 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hovermode: "closest",
    width: element.clientWidth,
    height: element.clientHeight,
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  }, { displayModeBar: false });
  element.removeAllListeners("plotly_click");
  element.on("plotly_click", ({ points: [point] }) => {
    if (point.customdata !== undefined) openCase(point.customdata);
  });
}

const inView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    inView.unobserve(target);
    paint(target);
  }
});

// `figure` is called at each painting, so that it sees the theme and the width of that moment.
function plot(element, label, figure) {
  element.setAttribute("aria-label", label);
  figures.set(element, figure);
  inView.observe(element);
}

const plotArea = () => h("div", { class: "plot", role: "img" });
const forgetPlots = (holder) => holder.querySelectorAll(".js-plotly-plot").forEach((area) => window.Plotly.purge(area));
const repaint = () => document.querySelectorAll(".js-plotly-plot").forEach((e) => inView.observe(e));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);
addEventListener("resize", repaint);
