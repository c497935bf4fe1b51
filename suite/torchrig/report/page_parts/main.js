// Fill in the sections that this result has.

const isWarning = (statement) => statement.outcome === "warned";
const SECTIONS = {
  outputs: (section) => statementsSection(section, data.statements.filter((each) => !isWarning(each))),
  "new-warnings": (section) => statementsSection(section, data.statements.filter(isWarning)),
  conformance: conformanceSection,
  curves: curvesSection,
  ratios: ratiosSection,
  releases: releasesSection,
  table: tableSection,
  heatmap: heatmapSection,
  sustained: sustainedSection,
};
for (const [name, charts] of Object.entries(data.charts)) SECTIONS[name] = (section) => chartSection(section, charts);
for (const [name, fill] of Object.entries(SECTIONS)) {
  if (byId(name)) fill(byId(name));
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-case]");
  if (button) openCase(Number(button.dataset.case), button);
  const link = event.target.closest("a[href^='#']");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault(); // it would drop the rest of the address
    goTo(byId(link.hash.slice(1)));
  }
});

function showAddress() {
  readAddress();
  followAddress();
}

addEventListener("popstate", showAddress);
fitTables(document);
showAddress();
