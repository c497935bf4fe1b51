// Every finding, to sort, search and filter.

const collator = new Intl.Collator("en", { numeric: true });
const has = (finding, outcome) => (finding.counted ?? []).includes(outcome);

function tableColumns() {
  const figures = data.findings.some(hasFigure);
  const compared = figures && data.groups.some((group) => group.baseline);
  const title = (finding) => groupOf(finding).title;
  const figure = (name, side) => ({ name, number: true, key: (f) => f[side]?.[0], cell: (f) => numberCell(f[side]?.[1]) });
  return [
    { name: "Case", key: (f) => caseId(f.case), cell: (f) => rowHead(caseButton(f.case), h("small", {}, f.remark)) },
    data.groups.length > 1 && { name: "Arms", bare: true, key: title, cell: (f) => h("td", { class: "wide quiet" }, title(f)) },
    figures && data.findings.some((f) => f.metric !== "time") &&
      { name: "Metric", key: (f) => f.metric, cell: (f) => h("td", { class: "some" }, f.kind ?? f.metric) },
    {
      name: "Outcome",
      key: rank,
      cell: (f) => h("td", {}, badges(f), data.cases[f.case].warnings && h("small", {}, "has a caution")),
    },
    compared ? { name: "Ratio", number: true, key: (f) => f.ratio, cell: (f) => numberCell(f.ratioText) } : figures && figure("Value", "after"),
    figures && { name: "95% interval", number: true, cell: (f) => h("td", { class: "number quiet" }, f.interval) },
    compared && figure("Before", "before"),
    compared && figure("After", "after"),
    ...[...new Set(data.findings.flatMap((f) => Object.keys(f.beside ?? {})))].map((title) => ({
      name: title[0].toUpperCase() + title.slice(1), number: true, key: (f) => f.beside?.[title]?.[0] ?? undefined,
      cell: (f) => h("td", { class: "number", title: f.beside?.[title]?.[2] ?? "" }, f.beside?.[title]?.[1]),
    })),
  ].filter(Boolean);
}

// A finding without the figure goes last, whichever way the column is sorted.
function ordering(key, sign) {
  return (a, b) => {
    const [x, y] = [key(a), key(b)];
    if (x === undefined || y === undefined) return (x === undefined) - (y === undefined);
    return sign * (typeof x === "string" ? collator.compare(x, y) : x - y);
  };
}

function tableSection(section) {
  const columns = tableColumns();
  const findings = [...data.findings].sort((a, b) => rank(a) - rank(b) || a.order - b.order);
  const outcomes = OUTCOMES.filter((outcome) => findings.some((finding) => has(finding, outcome)));
  const metrics = distinct(findings.map((finding) => finding.metric));
  const view = viewOf(section, draw);
  const [search, pages, body] = [view.search("Search"), view.pager(50), h("tbody", {})];
  const filters = [
    ["Outcome", outcomes, (finding, place) => place < 0 || has(finding, outcomes[place])],
    ["Arms", data.groups.map((group) => group.title), (finding, place) => (place < 0 ? !groupOf(finding).derived : finding.group === place)],
    ["Metric", metrics, (finding, place) => place < 0 || finding.metric === metrics[place]],
  ].map(([label, options, test]) => ({ choice: view.chooser(label, "all"), options, test }));
  const count = h("span", { class: "quiet count" });

  const head = columns.map(({ name, key, number, bare }) => {
    const sort = () => view.set({ sort: view.get("sort") === name ? `-${name}` : name });
    return h("th", { class: `${number ? "number" : ""} ${bare ? "bare" : ""}` }, key ? h("button", { class: "sort", onclick: sort }, name) : name);
  });

  function draw() {
    const chosen = filters.map(({ choice, options, test }) => [choice.among(options), test]);
    const rows = search.filter(findings, (finding) => `${caseId(finding.case)} ${finding.remark ?? ""}`)
      .filter((finding) => chosen.every(([place, test]) => test(finding, place)));
    columns.forEach(({ name, key }, place) => {
      const sign = (view.get("sort") === name) - (view.get("sort") === `-${name}`);
      head[place].removeAttribute("aria-sort");
      if (!key || !sign) return;
      head[place].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      rows.sort(ordering(key, sign));
    });
    count.textContent = counted(rows.length, "row");
    body.replaceChildren(...pages.of(rows).map((finding) => h("tr", {}, columns.map((column) => column.cell(finding)))));
  }

  section.append(controls(search.element, filters.map((each) => each.choice.element), count), grid("Cases", head, body), pages.element);
  for (const tile of document.querySelectorAll(".tile")) {
    tile.addEventListener("click", () => {
      goTo(section);
      view.set({ search: "", arms: "", metric: "", outcome: tile.dataset.outcome });
    });
  }
}
