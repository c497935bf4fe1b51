// The dialog of a case. It is open while the address has case=ID, so Back closes it.

const dialog = byId("details");
const NO_LIST = { cases: [] };
let list = NO_LIST; // where it was opened from: a section, its cases, and the one that was chosen
let shownCase = -1;
let leaving = false; // a second step back would leave the report

function openCase(index, button) {
  if (dialog.open) return stepTo(index);
  const section = button?.closest("section, .answer");
  const listed = () => distinct([...section.querySelectorAll("[data-case]")].map((each) => Number(each.dataset.case)));
  const paged = views.get(section)?.pages?.cases() ?? [];
  list = section ? { section, button, cases: paged.includes(index) ? paged : listed() } : NO_LIST;
  address.set("case", caseId(index));
  writeAddress("pushState", { opened: true });
  followAddress();
}

function stepTo(index) {
  address.set("case", caseId(index));
  writeAddress("replaceState");
  followAddress();
}

function leaveCase() {
  if (leaving || !address.has("case")) return;
  leaving = Boolean(history.state?.opened);
  if (leaving) return history.back();
  address.delete("case");
  writeAddress("replaceState");
  followAddress();
}

// After Next or Previous, the reader's place in the list is the case that was shown last.
function returnToList(index) {
  const { section, button } = list;
  if (!button || Number(button.dataset.case) === index || !list.cases.includes(index)) return;
  const find = () => section.querySelector(`[data-case="${index}"]`);
  // The browser first puts the page back where it was.
  requestAnimationFrame(() => {
    if (!find()) views.get(section)?.pages?.reveal(index);
    find()?.closest("details")?.setAttribute("open", "");
    find()?.focus();
  });
}

const [previousCase, nextCase] = [["Previous", -1], ["Next", 1]].map(([text, step]) =>
  stepButton(text, () => stepTo(list.cases[list.cases.indexOf(shownCase) + step])));
const placeInList = h("span", { class: "quiet", role: "status" });
const caseHolder = h("div", {});
dialog.append(
  controls(previousCase, nextCase, placeInList, h("button", { class: "push", autofocus: "", onclick: leaveCase }, "Close")),
  caseHolder,
);

function followAddress() {
  const [before, id] = [shownCase, address.get("case")];
  shownCase = data.cases.findIndex((each) => each.id === id);
  leaving = false;
  if (shownCase === before) return;
  forgetPlots(caseHolder);
  if (shownCase < 0) {
    dialog.close();
    return returnToList(before);
  }
  const [place, count] = [list.cases.indexOf(shownCase), list.cases.length];
  previousCase.hidden = nextCase.hidden = placeInList.hidden = place < 0 || count < 2;
  [previousCase.ariaDisabled, nextCase.ariaDisabled] = [place === 0, place === count - 1];
  placeInList.textContent = `${whole(place + 1)} of ${whole(count)}`;
  caseHolder.replaceChildren(h("div", {}, h("h2", { id: "details-title" }, id), caseDetails(shownCase)));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  fitTables(dialog);
}

dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  leaveCase();
});
// A browser may close it whatever the page says to "cancel".
dialog.addEventListener("close", () => dialog.open || leaveCase());
