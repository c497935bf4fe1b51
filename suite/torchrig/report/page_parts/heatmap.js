// Cases by arm. It is a table, so that each cell has its figure and a screen reader can walk it.

const DEEPEST_AT = Math.log(2);

function heatCell(finding) {
  if (!finding) return h("td", {});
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

function heatmapSection(section) {
  // A baseline's column has its own figures, and is followed by the arms compared with it.
  const columns = [];
  const drawn = new Set(data.findings.filter(hasFigure).map((finding) => finding.group));
  const places = [...data.groups.keys()].filter((place) => drawn.has(place));
  for (const [baseline, members] of groupBy(places, (place) => data.groups[place].baseline)) {
    if (baseline) {
      const cell = (row) => {
        const finding = row.find((f) => members.includes(f.group));
        return numberCell(finding?.baselineFault ? badge(finding.baselineFault) : finding?.before?.[1]);
      };
      columns.push({ name: baseline, role: "baseline", cell });
    }
    for (const place of members) {
      const cell = (row) => heatCell(row.find((finding) => finding.group === place));
      columns.push({ name: data.groups[place].arm, role: baseline && `against ${baseline}`, cell });
    }
  }
  const rows = [...groupBy(data.findings.filter((f) => drawn.has(f.group)), (finding) => `${finding.case} ${finding.metric}`).values()]
    .map((row) => ({ row, worst: Math.min(...row.map(rank)), order: Math.min(...row.map((finding) => finding.order)) }))
    .sort((a, b) => a.worst - b.worst || a.order - b.order)
    .map(({ row }) => row);
  const body = h("tbody", {});
  const pages = pager(20, (page) => body.replaceChildren(...page.map((row) => {
    const kind = row.find((finding) => finding.kind)?.kind ?? row[0].metric;
    const head = rowHead(caseButton(row[0].case), kind !== "time" && h("small", {}, kind));
    return h("tr", {}, head, columns.map((column) => column.cell(row)));
  })));
  const head = columns.map(({ name, role }) => h("th", { class: "number" }, name, h("small", {}, role)));
  const key = distinct(data.findings.filter((f) => f.ratio !== undefined).map((f) => f.outcome)).map(badge);
  section.append(h("p", {}, key), grid("Heat map", [h("th", {}, "Case"), head], body), pages.element);
  pages.show(rows);
}
