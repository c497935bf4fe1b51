// Tables that never scroll sideways. One that is too wide is stacked: see the style sheet.

const heads = (...names) => names.map((name) => h("th", {}, name));
const numberCell = (text) => h("td", { class: "number" }, text);
const rowHead = (...children) => h("th", { scope: "row" }, ...children);
const controls = (...children) => h("div", { class: "controls" }, ...children);

function grid(label, head, body) {
  return h("div", { class: "rows" }, h("table", { "aria-label": label, "data-labels": "" }, h("thead", {}, h("tr", {}, head)), body));
}

// A column whose head is "bare" needs no name to be understood.
function labelCells(table) {
  const names = [...table.tHead.rows[0].cells].map((head) => !head.matches(".bare") && head.textContent);
  for (const cell of table.querySelectorAll("td")) {
    if (names[cell.cellIndex]) cell.dataset.label = names[cell.cellIndex];
  }
}

function fitTables(root) {
  root.querySelectorAll("table[data-labels]").forEach(labelCells);
  const boxes = [...root.querySelectorAll(".rows")];
  // Each keeps its height while it is tried as a table, or the page would scroll.
  const heights = boxes.map((box) => box.offsetHeight);
  boxes.forEach((box, place) => {
    box.style.height = `${heights[place]}px`;
    box.classList.remove("tight");
  });
  const tight = boxes.map((box) => box.firstElementChild.offsetWidth > box.clientWidth + 1);
  boxes.forEach((box, place) => {
    box.classList.toggle("tight", tight[place]);
    box.style.height = "";
  });
}

addEventListener("resize", () => fitTables(document));
document.addEventListener("toggle", ({ target }) => fitTables(target), true);
