// The series that a program printed: each arm's curve, and where they part.

function curveTraces(side, place, name) {
  const { color } = armStyle(side.arm);
  const edge = { x: side.steps, mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false };
  const band = side.low ? [{ ...edge, y: side.low }, { ...edge, y: side.high, fill: "tonexty", fillcolor: `${color}30` }] : [];
  return [...band, {
    name: inert(side.arm), x: side.steps, y: side.values,
    text: side.values.map((value, at) => inert(`${side.arm}, ${name} at step ${whole(side.steps[at])}: ${value}`)),
    hoverinfo: "text", mode: side.steps.length > 40 ? "lines" : "lines+markers",
    // Curves that agree lie on each other, and the dashes let the lower one show.
    line: { color, width: place ? 1.5 : 3, dash: place ? "dash" : "solid" }, marker: { ...armStyle(side.arm), size: 6 },
  }];
}

// An arm's curve less the baseline's, at the steps that both have.
function apart(side, baseline) {
  const theirs = new Map(baseline.steps.map((step, at) => [step, baseline.values[at]]));
  const less = (values) => values?.map((value, at) => {
    const other = theirs.get(side.steps[at]) ?? null;
    return value === null || other === null ? null : Number((value - other).toPrecision(4));
  });
  return { ...side, values: less(side.values), low: less(side.low), high: less(side.high) };
}

function curvePlot(title, sides, faults, yaxis) {
  const area = plotArea();
  plot(area, `${title}, by step`, () => ({
    traces: sides.flatMap((side, place) => curveTraces(side, place, title)),
    layout: {
      showlegend: true,
      xaxis: { title: { text: "step" } },
      yaxis,
      shapes: faults.map(({ step }) => ({
        type: "line", x0: step, x1: step, y0: 0, y1: 1, yref: "paper", line: { color: token("text"), width: 1, dash: "dot" },
      })),
    },
  }));
  return area;
}

// Two curves can diverge by far more than rounding and still be drawn as one line.
function curveView({ name, arms, faults }, baseline) {
  const known = (sides) => sides.flatMap((side) => [side.values, side.low ?? [], side.high ?? []].flat()).filter((value) => value !== null);
  const first = arms.find((side) => side.arm === baseline);
  const gaps = first ? arms.map((side) => apart(side, first)) : [];
  const parts = gaps.some((side) => side.values.some(Boolean));
  const coincide = arms.length > 1 && distinct(arms.map((side) => JSON.stringify([side.steps, side.values]))).length === 1;
  const title = `difference from ${baseline}`;
  return h("div", { class: "curve" },
    h("h3", {}, name),
    faults.map(({ arm, step }) => h("p", {}, badge("mismatched"), ` ${arm} diverges at step ${whole(step)}.`)),
    coincide && !faults.length && h("p", { class: "quiet" }, "The curves coincide at every step that is drawn."),
    h("div", { class: "two" },
      curvePlot(name, arms, faults, valueAxis(name, known(arms))),
      parts && curvePlot(title, gaps, faults, { title: { text: inert(title) }, exponentformat: "e" })));
}

function curveViews(index) {
  const baseline = findingsOf(index).map((finding) => groupOf(finding).baseline).find(Boolean);
  const curves = [...data.cases[index].curves].sort((a, b) => b.faults.length - a.faults.length);
  return curves.map((curve) => curveView(curve, baseline));
}

function curvesSection(section) {
  const faulty = (index) => data.cases[index].curves.some((curve) => curve.faults.length);
  const cases = [...data.cases.keys()].filter((index) => data.cases[index].curves).sort((a, b) => faulty(b) - faulty(a));
  oneCaseAtATime(section, cases, curveViews);
}
