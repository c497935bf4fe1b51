// What the checks found. Each text is told once, with all the cases that share it.

const FEW_CASES = 6; // more are folded away

function differencesOf(finding) {
  if (!finding.differences) return null;
  const { baseline, arm } = groupOf(finding);
  const rows = finding.differences.map(([place, ...cells]) => h("tr", {}, rowHead(h("code", {}, place)), cells.map((cell) => h("td", {}, cell))));
  return h("div", { class: "differences" },
    grid("Differences", heads("Place", "Call", baseline, arm, "Elements that differ"), h("tbody", {}, rows)),
    finding.closer && h("p", {}, "Computed in float64, the result agrees with ", h("b", {}, finding.closer), "."));
}

function caseList(cases) {
  const buttons = (some) => h("div", { class: "cases" }, some.map(([index, when]) =>
    h("span", {}, caseButton(index), when && h("span", { class: "quiet" }, ` (${when})`))));
  if (cases.length <= FEW_CASES) return buttons(cases);
  return h("details", {}, h("summary", {}, counted(cases.length, "case")), buttons(cases));
}

function statementView({ outcome, what, text, group, cases }) {
  const finding = outcome === "mismatched" && what === "outputs differ" && findingsOf(cases[0][0]).find((f) => f.group === group && f.differences);
  return h("li", { class: outcome },
    h("p", {}, marked(outcome, what), data.groups.length > 1 && h("small", {}, data.groups[group].title)),
    outcome !== "warned" && caseList(cases),
    text && h("p", { class: "text" }, text),
    outcome === "warned" && caseList(cases),
    finding && cases.length === 1 && differencesOf(finding));
}

function statementsSection(section, statements) {
  const place = (each) => OUTCOMES.indexOf(each.outcome);
  statements.sort((a, b) => place(a) - place(b) || b.cases.length - a.cases.length);
  const outcomes = distinct(statements.map((each) => each.outcome));
  const view = viewOf(section, draw);
  const [search, choice, pages] = [view.search("Search"), view.chooser("Outcome", "all"), view.pager(10)];
  const listing = h("ul", { class: "listing" });
  function draw() {
    const outcome = outcomes[choice.among(outcomes)];
    const found = search.filter(statements, ({ what, text, cases }) => [what, text, ...cases.map(([index]) => caseId(index))].join(" "));
    listing.replaceChildren(...pages.of(found.filter((each) => !outcome || each.outcome === outcome)).map(statementView));
  }
  section.append(h("div", {}, statements.length > 10 && controls(search.element, choice.element)), listing, pages.element);
}
