// Cases by arm. It is a table, so that each cell has its figure and a screen reader can walk it.

const DEEPEST_AT = Math.log(2);

function heatCell(finding) {
  if (!finding) return numberCell();
  if (finding.ratio === undefined) {
    if (!finding.after) return numberCell(badges(finding));
    const judged = ["slower", "larger", "faster", "smaller", "undecided"].includes(finding.outcome);
    return numberCell([finding.after[1], finding.outcome !== "measured" && h("small", {}, judged ? badge(finding.outcome) : "no ratio")]);
  }
  const worse = finding.ratio > 1 === (finding.better !== "higher");
  const open = ["undecided", "unpaired"].includes(finding.outcome);
  const depth = finding.outcome === "same" ? 0 : 45 * Math.sqrt(Math.min(1, size(finding) / DEEPEST_AT));
  const look = `number heat ${worse ? "worse" : "better"} ${open ? "open" : ""}`;
  const mark = (outcome) => h("span", { role: "img", "aria-label": outcome, title: outcome }, ` ${data.marks[outcome]}`);
  return h("td", { class: look, style: `--depth: ${depth.toFixed()}%`, title: finding.interval ?? "" },
    finding.ratioText, mark(finding.outcome), finding.agree === false && mark("mismatched"));
}

const heatColumn = (place) => ({
  name: data.groups[place].arm,
  role: data.groups[place].baseline && `against ${data.groups[place].baseline}`,
  cell: (row) => heatCell(row.find((finding) => finding.group === place)),
});

function heatmap(section, label, findings, columns) {
  const rows = [...groupBy(findings, (finding) => `${finding.case} ${finding.metric}`).values()]
    .map((row) => ({ row, case: row[0].case, worst: Math.min(...row.map(rank)), order: Math.min(...row.map((finding) => finding.order)) }))
    .sort((a, b) => a.worst - b.worst || a.order - b.order);
  const view = viewOf(section, draw);
  const [search, pages, body] = [view.search("Search"), view.pager(20), h("tbody", {})];

  function draw() {
    body.replaceChildren(...pages.of(search.filter(rows, (each) => caseId(each.case))).map(({ row }) => {
      const kind = row.find((finding) => finding.kind)?.kind ?? row[0].metric;
      const head = rowHead(caseButton(row[0].case), kind !== "time" && h("small", {}, kind));
      return h("tr", {}, head, columns.map((column) => column.cell(row)));
    }));
  }

  const head = columns.map(({ name, role }) => h("th", { class: "number" }, name, role && [" ", h("small", {}, role)]));
  const key = distinct(findings.filter((f) => f.ratio !== undefined).map((f) => f.outcome)).map(badge);
  const table = grid(label, [heads("Case"), head], body);
  table.classList.add("heatmap");
  section.append(controls(rows.length > 20 && search.element, h("span", {}, key)), table, pages.element);
}

function heatmapSection(section) {
  // A baseline's column has its own figures, and is followed by the arms compared with it.
  const drawn = new Set(recorded.filter(hasFigure).map((finding) => finding.group));
  const places = [...data.groups.keys()].filter((place) => drawn.has(place));
  const columns = [...groupBy(places, (place) => data.groups[place].baseline)].flatMap(([baseline, members]) => {
    const cell = (row) => {
      const finding = row.find((f) => members.includes(f.group));
      return numberCell(finding?.baselineFault ? badge(finding.baselineFault) : finding?.before?.[1]);
    };
    return [...(baseline ? [{ name: baseline, role: "baseline", cell }] : []), ...members.map(heatColumn)];
  });
  heatmap(section, "Heat map", recorded.filter((finding) => drawn.has(finding.group)), columns);
}

function releasesSection(section) {
  const rows = data.steps.map((place) => data.groups[place]).map(({ title, counts, means }) => h("tr", {},
    rowHead(title),
    h("td", { class: "wide" }, Object.entries(counts).map(([outcome, count]) => [marked(outcome, `${whole(count)} ${outcome}`), " "])),
    h("td", { class: "wide" }, means.map(([kind, ratio, scope]) => h("div", {}, `${kind} `, h("b", {}, ratio), h("span", { class: "quiet" }, ` ${scope}`))))));
  const timed = data.steps.some((place) => data.groups[place].means.length);
  section.append(grid("Counts for each step", heads("Step", "Outcomes", timed ? "Geometric mean" : ""), h("tbody", {}, rows)));
  heatmap(section, "Cases by step", data.findings.filter((finding) => data.steps.includes(finding.group)), data.steps.map(heatColumn));
}
