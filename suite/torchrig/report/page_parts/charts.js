// Scaling, throughput and trends: a list of charts to choose from, each also given as a table.

const MOST_TICKS = 12;
const dot = ([x, y, index, text, low, high, loose]) => ({ x, y, index, text, low, high, loose });

function chartFigure(chart, lines) {
  const traces = lines.flatMap(([name, dots]) => {
    const style = armStyle(name);
    const shared = { legendgroup: inert(name), mode: "lines", hoverinfo: "skip", showlegend: false };
    const steps = (loose) => {
      const ends = dots.slice(1).flatMap((d, place) => (d.loose === loose ? [dots[place], d, {}] : []));
      const line = { color: style.color, width: 1.5, dash: loose ? "dot" : "solid" };
      return { ...shared, line, x: ends.map((d) => d.x ?? null), y: ends.map((d) => d.y ?? null) };
    };
    const markers = {
      name: inert(name), legendgroup: inert(name),
      x: dots.map((d) => d.x), y: dots.map((d) => d.y), customdata: dots.map((d) => d.index),
      text: dots.map((d) => [caseId(d.index), name, d.text].map(inert).join("<br>")),
      hoverinfo: "text", mode: "markers", marker: { ...style, size: 8, opacity: 0.85 },
    };
    if (dots.some((d) => d.low !== null)) markers.error_y = errorBars(dots, (d) => d.y, style.color);
    return chart.joined ? [steps(false), steps(true), markers] : [markers];
  });
  const all = lines.flatMap(([, dots]) => dots);
  const xs = distinct(all.map((d) => d.x));
  const xaxis = axisFor(chart.x, xs);
  if (xaxis.type === "category") xaxis.categoryarray = xs;
  else if (chart.joined && xaxis.type !== "date" && xs.length <= MOST_TICKS) {
    Object.assign(xaxis, { tickmode: "array", tickvals: xs, ticktext: xs.map(whole) });
  }
  const band = chart.margin ? [1 / (1 + chart.margin), 1 + chart.margin] : [];
  const shapes = band.length ? [{
    type: "rect", name: "margin", xref: "paper", x0: 0, x1: 1, y0: band[0], y1: band[1],
    layer: "below", fillcolor: token("quiet"), opacity: 0.16, line: { width: 0 },
  }] : [];
  const yaxis = valueAxis(chart.y, [...band, ...all.flatMap((d) => [d.y, d.low ?? d.y, d.high ?? d.y])]);
  return { traces, layout: { showlegend: true, shapes, xaxis, yaxis } };
}

function chartSection(section, charts) {
  const view = viewOf(section, draw);
  const search = view.search("Find");
  const choice = view.chooser("Show");
  const pages = view.pager(50);
  const [area, body, across] = [plotArea(), h("tbody", {}), h("th", {})];
  const count = h("span", { class: "quiet", role: "status" });

  function draw() {
    const found = search.filter(charts, (chart) => chart.title);
    const offered = (found.length ? found : charts).slice(0, MOST_CHOICES);
    count.textContent = found.length > MOST_CHOICES ? `the first ${MOST_CHOICES} of ${whole(found.length)}`
      : found.length < charts.length ? `${found.length} found` : "";
    const chart = offered[choice.among(offered.map((each) => each.title))];
    choice.element.hidden = false;
    const lines = chart.lines.map(([name, dots]) => [name, dots.map(dot)]);
    plot(area, chart.title, () => chartFigure(chart, lines));
    across.textContent = chart.x;
    const rows = lines.flatMap(([name, dots]) => dots.map((d) => ({ name, case: d.index, ...d })));
    body.replaceChildren(...pages.of(rows).map((d) =>
      h("tr", {}, rowHead(caseButton(d.case)), h("td", {}, d.name), h("td", { class: "whole" }, d.x), h("td", { class: "whole" }, d.text))));
  }

  const table = grid("The chart's figures", [heads("Case", "Series"), across, heads("Figure")], body);
  section.append(
    controls(charts.length > 20 && search.element, choice.element, count),
    area,
    h("details", {}, h("summary", {}, "As a table"), table, pages.element),
  );
}
