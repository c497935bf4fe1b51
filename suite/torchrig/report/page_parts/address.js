// What is chosen, searched for, sorted and open is kept in the address, and drawn from there.
// So Back works, and an address such as #table.outcome=slower&at=table gives others the same view.

const MOST_CHOICES = 200; // a longer list is slow to open and no use; a search narrows it
const views = new Map(); // by section
let address = new URLSearchParams();

// `how` is "pushState" for a step that Back should undo, and otherwise "replaceState".
function writeAddress(how, state = history.state ?? {}) {
  history[how](state, "", `${location.href.split("#")[0]}#${address}`);
}

function readAddress() {
  const text = location.hash.slice(1);
  address = new URLSearchParams(text && !text.includes("=") ? { at: text } : text);
  views.forEach((view) => view.refresh());
  if (history.state) return; // the browser knows where the reader was
  byId(address.get("at"))?.scrollIntoView();
  history.replaceState({}, "");
}

function goTo(section) {
  address.set("at", section.id);
  writeAddress("pushState", {});
  section.scrollIntoView();
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
}

// A section's part of the address. `draw` reads it through the controls that are made here.
function viewOf(section, draw) {
  const prefix = `${section.id}.`;
  let drawn;
  const view = {
    section,
    get: (name) => address.get(prefix + name) ?? "",
    set(values) {
      for (const [name, value] of Object.entries({ page: "", ...values })) {
        if (value) address.set(prefix + name, value);
        else address.delete(prefix + name);
      }
      address.set("at", section.id);
      view.refresh();
      writeAddress("replaceState");
    },
    refresh() {
      const wanted = JSON.stringify([...address].filter(([name]) => name.startsWith(prefix)));
      if (wanted === drawn) return;
      drawn = wanted;
      draw();
      fitTables(section);
    },
    search: (label) => searchBox(view, label),
    chooser: (label, all) => chooser(view, label, all),
    pager: (pageSize) => (view.pages = pager(view, pageSize)),
  };
  views.set(section, view);
  return view;
}

function searchBox(view, label) {
  const input = h("input", { type: "search", oninput: () => view.set({ search: input.value }) });
  function filter(items, textOf) {
    if (input.value !== view.get("search")) input.value = view.get("search");
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    return items.filter((item) => words.every((word) => textOf(item).toLowerCase().includes(word)));
  }
  return { element: h("label", {}, label, input), filter };
}

// `among` offers its texts and gives the place of the chosen one, which is -1 for `all`.
function chooser(view, label, all) {
  const name = label.toLowerCase();
  const select = h("select", { onchange: () => view.set({ [name]: select.value }), "aria-label": label });
  const element = h("label", {}, label, select);
  function among(texts) {
    const options = [...(all ? [[all, ""]] : []), ...texts.map((text) => [text, text])];
    select.replaceChildren(...options.map(([text, value]) => h("option", { value }, text)));
    select.selectedIndex = Math.max(0, options.findIndex(([, value]) => value === view.get(name)));
    element.hidden = texts.length < 2;
    return select.selectedIndex - Boolean(all);
  }
  return { element, among };
}

// A disabled button would drop the keyboard's focus at the end of a list.
function stepButton(text, onstep) {
  const button = h("button", { class: "push", onclick: () => button.ariaDisabled === "true" || onstep() }, text);
  return button;
}

// Shows a long list a page at a time, which is what keeps a large report quick.
function pager(view, pageSize) {
  let items = [];
  let page = 0;
  const show = (place) => view.set({ page: place && place + 1 });
  function turn(step) {
    show(page + step);
    if (view.section.getBoundingClientRect().top < 0) view.section.scrollIntoView();
  }
  const [previous, next] = [stepButton("Previous", () => turn(-1)), stepButton("Next", () => turn(1))];
  const status = h("span", { class: "quiet", role: "status" });

  function of(list) {
    items = list;
    const last = Math.max(0, Math.ceil(items.length / pageSize) - 1);
    page = Math.max(0, Math.min(last, (parseInt(view.get("page")) || 1) - 1));
    const shown = items.slice(page * pageSize, (page + 1) * pageSize);
    const [first, end, all] = [page * pageSize + 1, page * pageSize + shown.length, items.length].map(whole);
    status.textContent = shown.length ? `${first} to ${end} of ${all}` : "Nothing matches.";
    [previous.ariaDisabled, next.ariaDisabled] = [page === 0, page === last];
    previous.hidden = next.hidden = last === 0;
    status.classList.toggle("spoken", shown.length > 0 && last === 0);
    return shown;
  }

  const casesIn = (item) => item.cases?.map(([index]) => index) ?? [item.case];
  return {
    element: controls(previous, next, status),
    of,
    cases: () => distinct(items.flatMap(casesIn)),
    reveal: (index) => show(Math.floor(items.findIndex((item) => casesIn(item).includes(index)) / pageSize)),
  };
}

function oneCaseAtATime(section, cases, content) {
  const view = viewOf(section, draw);
  const [search, choice, holder] = [view.search("Find"), view.chooser("Show"), h("div", {})];
  function draw() {
    const offered = search.filter(cases, caseId).slice(0, MOST_CHOICES);
    const index = offered[choice.among(offered.map(caseId))];
    forgetPlots(holder);
    holder.replaceChildren(h("div", {}, index === undefined ? "Nothing matches." : [h("p", {}, caseButton(index)), content(index)]));
  }
  section.append(controls(cases.length > 20 && search.element, choice.element), holder);
}
