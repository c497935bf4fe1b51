// Each arm's step times and memory over a case's sustained run.

function armLine(side, what, x, y, unit, faint) {
  const style = armStyle(side.arm);
  return {
    name: inert(`${side.arm}, ${what}`), x, y,
    text: y.map((value, place) => inert(`${side.arm}, ${what} at step ${whole(x[place])}: ${value} ${unit}`)),
    hoverinfo: "text", mode: "lines+markers", opacity: faint ? 0.7 : 1,
    line: { color: style.color, width: faint ? 1 : 2, dash: faint ? "dot" : "solid" },
    marker: { ...style, size: faint ? 3 : 4 },
  };
}

function sustainedView({ arms, titles, timeUnit, sizeUnit, sizeRange: [least, most] }) {
  const [times, sizes] = [plotArea(), plotArea()];
  const xaxis = { title: { text: "step" }, rangemode: "tozero" };
  plot(times, "Step times over the sustained run", () => {
    const yaxis = { rangemode: "tozero", ...axisFor(`time of a step, ${timeUnit}`, arms.flatMap((side) => [...side.mean, ...side.worst])) };
    const traces = arms.flatMap((side) => [
      armLine(side, "mean", side.steps, side.mean, timeUnit, false),
      armLine(side, "worst", side.steps, side.worst, timeUnit, true),
    ]);
    return { traces, layout: { showlegend: true, xaxis, yaxis } };
  });
  plot(sizes, "Growth of memory over the sustained run", () => {
    const pad = (most - least) * 0.05;
    const yaxis = { title: { text: `growth of memory, ${sizeUnit}` }, range: [least - pad, most + pad] };
    const traces = arms.flatMap((side) => ["host", "device"].filter((place) => side[place].length).map((place) =>
      armLine(side, place, side.memorySteps, side[place], sizeUnit, place === "device")));
    return { traces, layout: { showlegend: true, xaxis, yaxis } };
  });
  const head = [heads("Arm"), titles.map((title) => h("th", { class: "number" }, title))];
  const rows = arms.map((side) => h("tr", {}, rowHead(side.arm), side.figures.map(numberCell)));
  return h("div", { class: "sustained" },
    h("div", { class: "two" }, times, sizes),
    grid("Figures of the sustained run", head, h("tbody", {}, rows)));
}

function sustainedSection(section) {
  const shown = (index) => findingsOf(index).filter((f) => f.sustained && f.before && f.after && !groupOf(f).derived);
  // The cases with a finding in these plots come first, and of those the harmed ones.
  const place = (index) => Math.min(...shown(index).map((f) => f.order), Infinity);
  const cases = [...data.cases.keys()].filter((index) => data.cases[index].sustained).sort((a, b) => place(a) - place(b) || 0);
  const verdict = (f) => h("p", {}, badge(f.outcome), ` ${groupOf(f).title}: ${f.kind} ${f.before[1]} → ${f.after[1]}`,
    h("small", {}, f.remark));
  oneCaseAtATime(section, cases, (index) => [shown(index).map(verdict), sustainedView(data.cases[index].sustained)]);
}
