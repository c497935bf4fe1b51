// Fill in the sections that this result has.

tableSection(byId("table"));
if (byId("heatmap")) heatmapSection(byId("heatmap"));
if (byId("ratios")) ratiosSection(byId("ratios"));
if (byId("curves")) curvesSection(byId("curves"));
if (byId("sustained")) sustainedSection(byId("sustained"));
for (const [name, charts] of Object.entries(data.charts)) {
  if (charts.length) chartSection(byId(name), charts);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-case]");
  if (button) openCase(Number(button.dataset.case));
});
addEventListener("hashchange", openLinkedCase);
openLinkedCase();
