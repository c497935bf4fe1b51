// The series that a program printed: each arm's curve, and where they part.

function curveTraces(side, place, name) {
  const { color } = armStyle(side.arm);
  const edge = { x: side.steps, mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false };
  const band = side.low ? [{ ...edge, y: side.low }, { ...edge, y: side.high, fill: "tonexty", fillcolor: `${color}30` }] : [];
  return [...band, {
    name: inert(side.arm), x: side.steps, y: side.values,
    text: side.values.map((value, at) => inert(`${side.arm}, ${name} at step ${side.steps[at].toLocaleString("en")}: ${value}`)),
    hoverinfo: "text", mode: side.steps.length > 40 ? "lines" : "lines+markers",
    // Curves that agree lie on each other, and the dashes let the lower one show.
    line: { color, width: place ? 1.5 : 3, dash: place ? "dash" : "solid" }, marker: { ...armStyle(side.arm), size: 6 },
  }];
}

function curveView({ name, arms, faults }) {
  const area = plotArea();
  plot(area, `${name}, by step`, () => ({
    traces: arms.flatMap((side, place) => curveTraces(side, place, name)),
    layout: {
      showlegend: true,
      xaxis: { title: { text: "step" } },
      yaxis: { title: { text: inert(name) } },
      shapes: faults.map(({ step }) => ({
        type: "line", x0: step, x1: step, y0: 0, y1: 1, yref: "paper", line: { color: token("text"), width: 1, dash: "dot" },
      })),
    },
  }));
  const parted = faults.map(({ arm, step }) => h("p", {}, badge("mismatched"), ` ${arm} diverges at step ${step.toLocaleString("en")}.`));
  return h("div", { class: "curve" }, h("h3", {}, name), parted, area);
}

function curvesSection(section) {
  const faulty = (index) => data.cases[index].curves.some((curve) => curve.faults.length);
  const cases = [...data.cases.keys()].filter((index) => data.cases[index].curves)
    .sort((a, b) => faulty(b) - faulty(a)).slice(0, MOST_CHOICES);
  const holder = h("div", {});
  function show() {
    holder.querySelectorAll(".js-plotly-plot").forEach((area) => window.Plotly.purge(area));
    holder.replaceChildren(...data.cases[cases[choice.select.selectedIndex]].curves.map(curveView));
  }
  const choice = chooser("Show", cases.map(caseId), show);
  section.append(h("div", { class: "controls" }, choice.element), holder);
  show();
}
