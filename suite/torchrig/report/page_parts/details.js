// One case in full.

function comparisonsOf(index) {
  const compared = findingsOf(index).filter((f) => groupOf(f).baseline);
  const figures = compared.some(hasFigure);
  const outputs = (f) => (f.agree === undefined ? "not compared" : f.agree ? "agree" : "differ");
  const rows = compared.map((f) => h("tr", {},
    rowHead(groupOf(f).title, h("small", {}, f.kind ?? f.metric)),
    h("td", { class: "wide" }, badges(f), h("small", {}, !f.statements && f.remark), Object.values(f.beside ?? {}).map((each) => h("small", {}, each[2]))),
    figures && h("td", { class: "whole" }, f.ratioText, h("small", {}, f.interval), f.before && f.after && h("small", {}, `${f.before[1]} → ${f.after[1]}`)),
    figures && h("td", { class: "whole" }, f.rounds && `${f.rounds} paired`),
    h("td", { class: "wide" }, (["time", "outputs"].includes(f.metric) || f.agree !== undefined) && `outputs ${outputs(f)}`, h("small", {}, f.outputs)),
  ));
  const head = heads("Arms", "Verdict", ...(figures ? ["Ratio, 95% interval", "Rounds"] : []), "Outputs");
  const apart = compared.some((f) => f.own) && h("p", { class: "quiet" },
    "A ratio comes from readings taken side by side, and the figure after the arrow follows from it. Each arm's own figures, below, also hold the machine's changes of speed.");
  return rows.length > 0 && [grid("Comparisons", head, h("tbody", {}, rows)), apart];
}

function checksOf(index) {
  return findingsOf(index).filter((f) => f.statements).map((f) => h("div", { class: "checks" },
    h("h3", {}, groupOf(f).title),
    f.statements.map(([outcome, what, text]) => [h("p", {}, marked(outcome, what)), text && h("pre", {}, text)]),
    differencesOf(f),
  ));
}

function measurementsOf({ arms = [] }) {
  const figures = arms.some((side) => side.metrics);
  const figure = ([name, value, interval]) =>
    h("div", {}, `${name} `, h("b", {}, value), interval && h("span", { class: "quiet" }, ` (${interval})`));
  const rows = arms.map((side) => h("tr", {},
    rowHead(side.arm),
    h("td", { class: "whole" }, side.status),
    figures && h("td", { class: "whole" }, (side.metrics ?? []).map(figure)),
    h("td", { class: "quiet wide" }, side.conditions),
  ));
  const head = heads("Arm", "Status", ...(figures ? ["Figures, with 95% intervals"] : []), "Conditions");
  return h("div", {}, h("h3", {}, "Measurements"), grid("Measurements", head, h("tbody", {}, rows)));
}

const troublesOf = ({ arms = [] }) => arms.filter((side) => side.reason || side.traceback).map((side) => [
  h("h3", {}, `${side.arm}: ${side.status}`),
  [side.reason, side.traceback].map((text) => text && h("pre", {}, text)),
]);

function roundsOf({ arms = [], unit }) {
  const timed = arms.filter((side) => side.rounds);
  if (!timed.length) return arms.some((side) => side.metrics) && h("p", { class: "quiet" }, "No rounds were recorded for this case.");
  const numbers = distinct(timed.flatMap((side) => side.rounds.map(([round]) => round))).sort((a, b) => a - b);
  const area = plotArea();
  plot(area, "The median time of a step, by round", () => ({
    traces: timed.map((side) => ({
      name: inert(side.arm),
      x: side.rounds.map(([round]) => round),
      y: side.rounds.map(([, time]) => time),
      text: side.rounds.map(([round, time]) => inert(`${side.arm}, round ${round}: ${time} ${unit}`)),
      hoverinfo: "text", mode: "lines+markers", line: { width: 1 }, marker: { ...armStyle(side.arm), size: 7 },
    })),
    layout: {
      showlegend: true,
      xaxis: { title: { text: "round" }, dtick: Math.ceil(numbers.length / 12) },
      yaxis: { title: { text: unit }, range: calmRange(timed.flatMap((side) => side.rounds.map(([, time]) => time))) },
    },
  }));
  const times = timed.map((side) => new Map(side.rounds));
  const rows = numbers.map((n) => h("tr", {}, h("td", {}, n), times.map((byRound) => h("td", {}, byRound.get(n)))));
  const table = grid("Times by round", heads("Round", ...timed.map((s) => `${s.arm}, ${unit}`)), h("tbody", {}, rows));
  return [h("h3", {}, "Median time of a step, by round"), area, h("details", {}, h("summary", {}, "As a table"), table)];
}

function caseDetails(index) {
  const shown = data.cases[index];
  return [
    shown.about && h("p", { class: "quiet" }, shown.about),
    (shown.warnings ?? []).map((warning) => h("p", { class: "alert" }, warning)),
    comparisonsOf(index),
    troublesOf(shown),
    checksOf(index),
    conformanceOf(index),
    shown.curves && curveViews(index),
    roundsOf(shown),
    shown.sustained && [h("h3", {}, "Sustained run"), sustainedView(shown.sustained)],
    measurementsOf(shown),
    shown.commands && [
      h("h3", {}, "Run it again"),
      h("p", { class: "quiet" }, "Run this in the folder that the run was started in."),
      shown.commands.map((command) => copyable(command, "command")),
    ],
  ];
}
