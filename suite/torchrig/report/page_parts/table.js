// Every finding, to sort, search and filter.

const OUTCOMES = Object.keys(data.marks);
const collator = new Intl.Collator("en", { numeric: true });
const has = (finding, outcome) => (finding.counted ?? []).includes(outcome);
const rank = (finding) => Math.min(...finding.outcomes.map((outcome) => OUTCOMES.indexOf(outcome)));

function tableColumns() {
  const figures = data.findings.some(hasFigure);
  const compared = figures && data.groups.some((group) => group.baseline);
  const title = (finding) => data.groups[finding.group].title;
  const figure = (name, side) => ({ name, number: true, key: (f) => f[side]?.[0], cell: (f) => numberCell(f[side]?.[1]) });
  return [
    { name: "Case", key: (f) => caseId(f.case), cell: (f) => rowHead(caseButton(f.case), h("small", {}, f.remark)) },
    data.groups.length > 1 && { name: "Arms", key: title, cell: (f) => h("td", { class: "wide" }, title(f)) },
    figures && data.findings.some((f) => f.metric !== "time") &&
      { name: "Metric", key: (f) => f.metric, cell: (f) => h("td", { class: "wide" }, f.kind ?? f.metric) },
    {
      name: "Outcome",
      key: rank,
      cell: (f) => h("td", {}, badges(f), data.cases[f.case].warnings && h("small", {}, "has a warning")),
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
  const filters = [
    ["Outcome", outcomes, (finding, place) => has(finding, outcomes[place])],
    ["Arms", data.groups.map((group) => group.title), (finding, place) => finding.group === place],
    ["Metric", metrics, (finding, place) => finding.metric === metrics[place]],
  ].map(([label, options, test]) => {
    const { element, select } = chooser(label, ["all", ...options], show);
    element.hidden = options.length < 2;
    return { element, select, test };
  });
  const search = h("input", { type: "search", oninput: show });
  const body = h("tbody", {});
  const pages = pager(50, (page) =>
    body.replaceChildren(...page.map((finding) => h("tr", {}, columns.map((column) => column.cell(finding))))));

  function show() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = filters.map(({ select, test }) => [select.selectedIndex - 1, test]).filter(([place]) => place >= 0);
    pages.show(findings.filter((finding) => {
      const text = `${caseId(finding.case)} ${finding.remark ?? ""}`.toLowerCase();
      return words.every((word) => text.includes(word)) && chosen.every(([place, test]) => test(finding, place));
    }));
  }

  const head = columns.map(({ name, key, number }) => {
    const cell = h("th", { class: number ? "number" : "" });
    function sort() {
      const ascending = cell.getAttribute("aria-sort") !== "ascending";
      head.forEach((other) => other.removeAttribute("aria-sort"));
      cell.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      findings.sort(ordering(key, ascending ? 1 : -1));
      show();
    }
    cell.append(key ? h("button", { class: "sort", onclick: sort }, name) : name);
    return cell;
  });

  const controls = h("div", { class: "controls" }, h("label", {}, "Search", search), filters.map((f) => f.element));
  section.append(controls, grid("Cases", head, body), pages.element);
  show();

  for (const tile of document.querySelectorAll(".tile")) {
    tile.addEventListener("click", () => {
      search.value = "";
      filters.forEach(({ select }) => (select.selectedIndex = 0));
      filters[0].select.selectedIndex = 1 + outcomes.indexOf(tile.dataset.outcome);
      show();
      section.scrollIntoView();
      search.focus({ preventScroll: true });
    });
  }
}
