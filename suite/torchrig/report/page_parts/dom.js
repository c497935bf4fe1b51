// Building blocks. Text enters the page only as text nodes, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const caseId = (index) => data.cases[index].id;
const distinct = (values) => [...new Set(values)];

// How far a finding's ratio is from 1, with halving and doubling equally far.
const size = (finding) => (finding.ratio === undefined ? -1 : Math.abs(Math.log(finding.ratio)));

function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return groups;
}

function badge(outcome) {
  const mark = h("span", { "aria-hidden": true }, data.marks[outcome]);
  return h("span", { class: `badge ${outcome}` }, mark, ` ${outcome}`);
}

const badges = (finding) => finding.outcomes.map(badge);
const hasFigure = (finding) => Boolean(finding.before || finding.after);
const caseButton = (index) => h("button", { class: "case", "data-case": index }, caseId(index));
const numberCell = (text) => h("td", { class: "number" }, text);
const rowHead = (...children) => h("th", { scope: "row" }, ...children);

// On a narrow screen a table scrolls sideways, unless its look is "stacks".
function grid(label, head, body, look = "") {
  const table = h("table", { class: look }, h("thead", {}, h("tr", {}, head)), body);
  return h("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": label }, table);
}

// A list's value is the place of the chosen option.
function chooser(label, options, onchange) {
  const select = h("select", { onchange, "aria-label": label });
  const fill = (texts) => select.replaceChildren(...texts.map((text) => h("option", {}, text)));
  fill(options);
  const element = h("label", options.length < 2 ? { hidden: "" } : {}, label, select);
  return { element, select, fill };
}

// Shows a long list a page at a time, which is what keeps a large report quick.
function pager(pageSize, draw) {
  let items = [];
  let start = 0;
  const status = h("span", { class: "quiet", role: "status" });
  const button = (text, step) => h("button", { class: "push", onclick: () => turn(step) }, text);
  const [previous, next] = [button("Previous", -pageSize), button("Next", pageSize)];
  const exists = (place) => place >= 0 && place < items.length;

  function turn(step) {
    if (step && !exists(start + step)) return;
    start += step;
    const page = items.slice(start, start + pageSize);
    const [first, last, all] = [start + 1, start + page.length, items.length].map((n) => n.toLocaleString("en"));
    status.textContent = page.length ? `${first} to ${last} of ${all}` : "Nothing matches.";
    // A disabled button would drop the keyboard's focus on the last page.
    previous.setAttribute("aria-disabled", !exists(start - pageSize));
    next.setAttribute("aria-disabled", !exists(start + pageSize));
    previous.hidden = next.hidden = items.length <= pageSize;
    status.classList.toggle("spoken", page.length > 0 && next.hidden);
    draw(page);
  }

  function show(list) {
    [items, start] = [list, 0];
    turn(0);
  }

  return { element: h("div", { class: "controls" }, previous, next, status), show };
}
