// What changed in each operator of torch, beside what happened to its speed.

const READINGS = {
  regression: ["✗", "it crashes or hangs, or has moved away from the reference"],
  change: ["≠", "it differs, raises a new error or is gone, and no reference says which is right"],
  fix: ["✓", "it has moved to the reference"],
  warning: ["!", "it gives a new warning"],
  harmless: ["•", "it is unlikely to affect code that worked"],
};
const MOST_TIMES = 5; // the table of cases has the rest
const operators = data.conformance.map((each) => {
  const finding = data.findings[each.finding];
  return { ...each, finding, case: finding.case, times: each.times.map((place) => data.findings[place]) };
});

const hasSeveralPairs = distinct(operators.map((each) => each.finding.group)).length > 1;
const readingBadge = (reading, text = reading) =>
  h("span", { class: `badge ${reading}` }, h("span", { "aria-hidden": true }, READINGS[reading][0]), ` ${text}`);

function changeView({ reading, aspect, kind, dtypes, text, script, reference, closer }) {
  const facts = [aspect, kind, dtypes.join(", "), closer && `${reference || "the reference"} agrees with ${closer}`];
  return h("div", { class: "finding" },
    h("p", {}, readingBadge(reading), " ", text, h("small", {}, facts.filter(Boolean).join(" · "))),
    h("details", {}, h("summary", {}, "Script for a bug report"), copyable(script, "script")));
}

function speedView(times) {
  const moved = times.filter((f) => f.outcome !== "same").sort((a, b) => a.order - b.order);
  const rest = [...groupBy([...moved.slice(MOST_TIMES), ...times.filter((f) => f.outcome === "same")], (f) => f.outcome)];
  return h("div", { class: "speed" },
    h("p", { class: "quiet" }, `Speed, in ${counted(times.length, "timed case")}`),
    moved.slice(0, MOST_TIMES).map((f) => h("p", {}, badge(f.outcome), h("b", {}, f.ratioText), " ", caseButton(f.case))),
    h("p", {}, rest.map(([outcome, { length }]) => marked(outcome, `${whole(length)}${outcome === "same" ? "" : " more"} ${outcome}`))));
}

function operatorView({ name, finding, called, changes, times }) {
  const use = called && `your cases call it${called.length ? ` with ${called.join(", ")}` : ""}`;
  return h("li", { class: changes[0]?.reading ?? finding.outcome },
    h("h3", {}, h("button", { class: "case", "data-case": finding.case }, name), " ", use && h("span", { class: "called" }, use),
      hasSeveralPairs && h("small", {}, groupOf(finding).title)),
    h("div", { class: "beside" },
      h("div", {}, changes.map(changeView), (!changes.length || finding.outcome === "unchecked") && h("p", {}, badges(finding), " ", finding.remark)),
      times.length > 0 && speedView(times)));
}

// Its names as code spells them. For a module, they include every member that a finding names.
function spellings({ name, aliases, changes }) {
  if (name.startsWith("api/")) {
    const members = changes.flatMap(({ text, script }) => `${text} ${script}`.match(/\w+(\.\w+)*/g) ?? []);
    return [name, ...members.map((member) => `${name.slice("api/".length)}.${member}`)];
  }
  return [name, ...aliases].flatMap((each) => [`torch.${each}`, `torch.Tensor.${each}`, `aten::${each}`, each.replace("nn.functional.", "F.")]);
}

function conformanceSection(section) {
  const order = Object.keys(READINGS);
  const isBroken = (each) => each.finding.outcome === "failed";
  const hasNews = (each) => each.changes.length > 0 || isBroken(each);
  const sorted = [...operators].sort((a, b) => isBroken(b) - isBroken(a));
  const all = operators.flatMap((each) => each.changes);
  const readings = order.filter((reading) => all.some((change) => change.reading === reading));
  const aspects = distinct(all.map((change) => change.aspect));
  const view = viewOf(section, draw);
  const [search, pages, listing] = [view.search("Search"), view.pager(15), h("ul", { class: "listing" })];
  const [byReading, byAspect] = [view.chooser("Reading", "all"), view.chooser("Aspect", "all")];
  const words = (each) => [spellings(each), each.changes.map((c) => [c.text, c.kind, c.aspect, c.dtypes])].join(" ");

  // A search also finds the operators in which nothing changed, since that is an answer too.
  function draw() {
    const [reading, aspect] = [readings[byReading.among(readings)], aspects[byAspect.among(aspects)]];
    const wanted = (change) => (!reading || change.reading === reading) && (!aspect || change.aspect === aspect);
    const isSearch = Boolean(view.get("search").trim());
    const found = search.filter(sorted, words)
      .map((each) => ({ ...each, changes: each.changes.filter(wanted) }))
      .filter((each) => (reading || aspect ? each.changes.length : isSearch || hasNews(each)));
    listing.replaceChildren(...pages.of(found).map(operatorView));
    pages.element.hidden = !found.length && !isSearch && !all.length;
  }

  const quiet = groupBy(operators.filter((each) => !each.changes.length), (each) => each.finding.outcome);
  const key = readings.map((reading) => {
    const count = operators.filter((each) => each.changes.some((change) => change.reading === reading)).length;
    const findings = counted(all.filter((change) => change.reading === reading).length, "finding");
    return h("li", {}, readingBadge(reading, `${reading}, ${findings} in ${counted(count, "operator")}:`), ` ${READINGS[reading][1]}`);
  });
  const rest = OUTCOMES.filter((outcome) => quiet.has(outcome)).map((outcome) => [marked(outcome, `${whole(quiet.get(outcome).length)} ${outcome}`), " "]);
  section.append(
    h("ul", { class: "key" }, key, rest.length > 0 && h("li", {}, key.length > 0 && "The others: ", rest)),
    controls(search.element, byReading.element, byAspect.element),
    listing,
    pages.element,
  );
}

// For a case's own view: the findings of its operator, whether the case is the check or times it.
function conformanceOf(index) {
  const own = operators.filter((each) => each.changes.length && (each.case === index || each.times.some((f) => f.case === index)));
  return own.length > 0 && [h("h3", {}, "Conformance"), h("ul", { class: "listing" }, own.map(operatorView))];
}
