// Building blocks. Text enters the page only as text nodes, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const caseId = (index) => data.cases[index].id;
const distinct = (values) => [...new Set(values)];
const whole = (number) => number.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

const OUTCOMES = Object.keys(data.marks);
const rank = (finding) => Math.min(...finding.outcomes.map((outcome) => OUTCOMES.indexOf(outcome)));
const hasFigure = (finding) => Boolean(finding.before || finding.after);
const groupOf = (finding) => data.groups[finding.group];
// The counts leave out the steps between releases that were worked out for this page.
const recorded = data.findings.filter((finding) => !groupOf(finding).derived);
const findingsByCase = groupBy(data.findings, (finding) => finding.case);
const findingsOf = (index) => findingsByCase.get(index) ?? [];

// How far a finding's ratio is from 1, with halving and doubling equally far.
const size = (finding) => (finding.ratio === undefined ? -1 : Math.abs(Math.log(finding.ratio)));

function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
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

function marked(outcome, text) {
  const mark = h("span", { "aria-hidden": true }, data.marks[outcome]);
  return h("span", { class: `badge ${outcome}` }, mark, ` ${text}`);
}

const badge = (outcome) => marked(outcome, outcome);
// Beside a verdict on time, a bare "identical" would seem to speak of the time.
const badges = (finding) => finding.outcomes.map((outcome, place) =>
  (place && ["identical", "close"].includes(outcome) ? h("small", { class: "whole" }, `outputs ${outcome}`) : badge(outcome)));
const caseButton = (index) => h("button", { class: "case", "data-case": index }, caseId(index));

function copyable(text, look) {
  const block = h("pre", { class: look }, text);
  async function copy({ target }) {
    getSelection().selectAllChildren(block);
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch {
      target.textContent = "Selected: copy it with the keyboard";
    }
  }
  return h("div", { class: "copyable" }, block, h("button", { class: "push", onclick: copy }, "Copy"));
}
