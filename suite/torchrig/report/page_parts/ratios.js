// Ratios with their intervals and the margin, for one pair of arms and one metric at a time.

const RATIO_STYLES = {
  slower: ["worse", "triangle-up"], larger: ["worse", "triangle-up"],
  faster: ["better", "triangle-down"], smaller: ["better", "triangle-down"],
  same: ["quiet", "circle"], undecided: ["unsure", "diamond-open"], unpaired: ["loose", "square-open"],
};
const NARROW = 640; // pixels; the legend takes several lines below this
const LABEL_LINES = 3; // a longer id is whole in the hover label and the table

function labelLines(id, width) {
  const lines = id.match(new RegExp(`.{1,${width}}$|.{${width >> 1},${width - 1}}[,[]|.{1,${width}}`, "gu"));
  return lines.length > LABEL_LINES ? [...lines.slice(0, LABEL_LINES - 1), `…${lines.at(-1)}`] : lines;
}

function ratioFigure(page, labels) {
  const { margin } = data.groups[page[0].group];
  const judged = margin && page.some((finding) => finding.outcome !== "unpaired");
  const traces = [...groupBy(page, (finding) => finding.outcome)].map(([outcome, members]) => {
    const [tone, symbol] = RATIO_STYLES[outcome];
    return {
      name: outcome === "unpaired" ? "unpaired,<br>drift left out" : outcome,
      x: members.map((finding) => finding.ratio),
      y: members.map((finding) => page.indexOf(finding)),
      customdata: members.map((finding) => finding.case),
      text: members.map((f) => `${inert(caseId(f.case))}<br>${f.ratioText} ${f.interval ?? ""}`),
      error_x: errorBars(members, (finding) => finding.ratio, token(tone)),
      hoverinfo: "text", mode: "markers", marker: { color: token(tone), symbol, size: 10 },
    };
  });
  const upright = { yref: "paper", y0: 0, y1: 1, layer: "below" };
  const shapes = [{ ...upright, type: "line", layer: "between", x0: 1, x1: 1, line: { color: token("quiet"), width: 1 } }];
  if (judged) {
    const look = { fillcolor: token("quiet"), opacity: 0.16, line: { width: 0 } };
    shapes.push({ ...upright, ...look, type: "rect", name: "margin", x0: 1 / (1 + margin), x1: 1 + margin });
  }
  const reach = 1 + 1.5 * (judged ? margin : 0.05);
  const ends = page.flatMap((f) => [f.low || f.ratio, f.high || f.ratio]).concat(reach, 1 / reach).map(Math.log10);
  const [least, most] = [Math.min(...ends), Math.max(...ends)];
  const pad = (most - least) * 0.04;
  const title = `${page[0].metric}, candidate / baseline (${page[0].better ?? "lower"} is better)`;
  return {
    traces,
    layout: {
      shapes,
      showlegend: true,
      xaxis: {
        type: "log", range: [least - pad, most + pad], tickformat: "~g", ticksuffix: "×",
        title: { text: inert(innerWidth < NARROW ? "ratio" : title) },
      },
      yaxis: {
        range: [page.length - 0.5, -0.5], tickvals: page.map((_, place) => place),
        ticktext: labels().map((lines) => lines.map(inert).join("<br>")),
        tickfont: { family: token("mono"), size: 11 }, ticklabelstandoff: 6,
      },
    },
  };
}

function ratiosSection(section) {
  const drawable = data.findings.filter((finding) => finding.ratio > 0);
  const sets = [...groupBy(drawable, (finding) => `${finding.group} ${finding.kind}`).values()];
  const area = plotArea();
  const pages = pager(40, (items) => {
    const page = [...items].sort((a, b) => b.ratio - a.ratio);
    const width = () => Math.max(16, Math.floor(area.clientWidth / 15));
    const labels = () => page.map((finding) => labelLines(caseId(finding.case), width()));
    const fit = () => {
      const lines = Math.max(...labels().map((label) => label.length));
      area.style.height = `${(innerWidth < NARROW ? 170 : 110) + page.length * (7 + 14 * lines)}px`;
    };
    fit();
    plot(area, "Ratios with intervals. The table of cases has the same figures.", () => {
      fit();
      return ratioFigure(page, labels);
    });
  });
  const show = () => pages.show([...sets[choice.select.selectedIndex]].sort((a, b) => a.order - b.order));
  const choice = chooser("Show", sets.map(([f]) => `${data.groups[f.group].title}: ${f.kind}`), show);
  section.append(h("div", { class: "controls" }, choice.element), area, pages.element);
  show();
}
