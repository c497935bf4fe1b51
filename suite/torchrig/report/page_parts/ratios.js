// Ratios with their intervals and the margin, for one pair of arms and one metric at a time.
// It is a list and not a plot, so that ids wrap and the scale can stay in view.

const MOST_RULES = 6; // their labels must fit a phone

function ratioTicks(least, most) {
  const series = (step, from, to) => {
    const first = Math.ceil(from / step);
    return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, place) => (first + place) * step);
  };
  if (most / least < 4) {
    const step = [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1].find((each) => (most - least) / each < MOST_RULES);
    return series(step, least, most);
  }
  const span = Math.log(most / least);
  const base = [2, 4].find((each) => span / Math.log(each) < MOST_RULES) ?? 10 ** Math.ceil(span / Math.LN10 / MOST_RULES);
  return series(Math.log(base), Math.log(least), Math.log(most)).map(Math.exp);
}

function forest(page) {
  const { margin } = groupOf(page[0]);
  const judged = margin && page.some((finding) => finding.outcome !== "unpaired");
  const reach = 1 + 1.5 * (judged ? margin : 0.05);
  const [least, most] = extremes(page.flatMap((f) => [f.low || f.ratio, f.high || f.ratio]).concat(reach, 1 / reach));
  // The ends leave room for half a label.
  const at = (ratio) => 6 + (88 * Math.log(ratio / least)) / Math.log(most / least);
  const mark = (look, from, to, ...text) =>
    h("span", { class: look, style: `left: ${at(from).toFixed(2)}%;${to ? ` width: ${(at(to) - at(from)).toFixed(2)}%` : ""}` }, text);
  const ticks = ratioTicks(least, most).map((tick) => Number(tick.toPrecision(4)));
  const track = (...marks) => h("div", { class: "track", "aria-hidden": true }, marks);
  const row = (f) => h("div", { class: `row ${f.outcome}` },
    caseButton(f.case),
    track(
      judged && mark("margin", 1 / (1 + margin), 1 + margin),
      ticks.map((tick) => mark(tick === 1 ? "rule one" : "rule", tick)),
      f.low && mark("interval", f.low, f.high),
      mark(`ratio ${f.outcome}`, f.ratio),
    ),
    h("span", { class: "number", title: f.interval ?? "" }, badge(f.outcome), " ", f.ratioText));
  const unpaired = page.some((finding) => finding.outcome === "unpaired");
  return [
    h("div", { class: "scale" },
      h("span", {}, `${page[0].metric}: ${page[0].better === "higher" ? "right" : "left"} is better`, unpaired && "; drift left out"),
      track(ticks.map((tick) => mark("tick", tick, null, `${tick}×`)))),
    ...page.map(row),
  ];
}

function ratiosSection(section) {
  const drawable = data.findings.filter((finding) => finding.ratio > 0);
  const sets = [...groupBy(drawable, (finding) => `${finding.group} ${finding.kind}`).values()];
  // The first to be shown has the worst finding of the answer.
  const worst = (set) => (groupOf(set[0]).derived ? Infinity : set[0].order);
  sets.forEach((set) => set.sort((a, b) => a.order - b.order));
  sets.sort((a, b) => worst(a) - worst(b) || 0);
  const view = viewOf(section, draw);
  const [choice, pages, holder] = [view.chooser("Show"), view.pager(40), h("div", { class: "forest" })];
  function draw() {
    const set = sets[choice.among(sets.map(([f]) => `${groupOf(f).title}: ${f.kind}`))];
    holder.replaceChildren(...forest(pages.of(set)));
  }
  section.append(controls(choice.element), holder, pages.element);
}
