"use strict";
// Sorting, filtering and paging. Text only ever goes into the page as text.

const STATUSES = ["fail", "inconclusive", "warn", "pass"];
const PREFIXES = { n: 1e-9, "µ": 1e-6, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15 };
const NAME = /^[A-Za-z0-9:][A-Za-z0-9.:_-]*$/;
const MORE_ROWS = 200;
const collator = new Intl.Collator("en", { numeric: true });
const models = new WeakMap();
// By the table's place in the page, so that a choice outlasts a refresh of the dashboard.
const choices = new Map();

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// "23.9 MB/s", "8 MiB", "2.5 min" or "-3%" as a number in its plain unit.
function figure(text) {
  const [, number, unit, minutes] = /^±?([-+]?[\d.]+) ?([^\s±]*)(?: (\d+) min)?/.exec(text) ?? [];
  if (number === undefined) return NaN;
  if (unit === "h") return number * 3600 + (minutes ?? 0) * 60;
  if (unit === "min") return number * 60;
  if (unit[1] === "i") return number * 1024 ** ("KMGTP".indexOf(unit[0]) + 1);
  return number * ((unit.length > 1 && PREFIXES[unit[0]]) || 1);
}

// The JSON of a long table is read only once it is needed.
function model(box) {
  if (!models.has(box)) {
    const columns = [...box.querySelectorAll("thead th")].map((heading) => ({
      name: heading.textContent,
      link: heading.dataset.link,
      isFigure: heading.classList.contains("figure"),
    }));
    const data = box.querySelector("script");
    const shown = [...box.querySelectorAll("tbody tr")].map((row) => [...row.cells].map((cell) => cell.textContent));
    models.set(box, { columns, rows: data ? JSON.parse(data.textContent) : shown, first: shown.length });
  }
  return models.get(box);
}

// table.rs does the same.
function tableRow(columns, cells) {
  const cell = (text, place) => {
    const { name, link, isFigure } = columns[place];
    let content = text;
    if (link && NAME.test(text)) content = element("a", { href: link + text }, text);
    else if (name === "Status" && STATUSES.includes(text)) content = element("span", { className: `status ${text}` }, text);
    return element("td", { className: isFigure ? "figure" : "" }, content);
  };
  return element("tr", {}, ...cells.map(cell));
}

// What was not measured goes last, whichever way it is sorted.
function sorted(rows, column, place, direction) {
  const key = (text) => {
    if (text === "" || text === "-") return null;
    if (column.name === "Status" && STATUSES.includes(text)) return STATUSES.indexOf(text);
    return column.isFigure ? figure(text) : text;
  };
  const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
  return rows
    .map((row) => [key(row[place]), row])
    .sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : direction * compare(a, b)))
    .map(([, row]) => row);
}

function draw(box, { place, direction, filter, more }) {
  const { columns, rows: all, first } = model(box);
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  let rows = words.length ? all.filter((row) => words.every((word) => row.join("\n").toLowerCase().includes(word))) : all;
  if (place !== null && columns[place]) rows = sorted(rows, columns[place], place, direction);
  const shown = rows.slice(0, first + more);
  box.querySelector("tbody").replaceChildren(...shown.map((row) => tableRow(columns, row)));
  box.querySelectorAll("thead th").forEach((heading, own) => {
    if (own === place) heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    else heading.removeAttribute("aria-sort");
  });
  const count = box.querySelector(".count");
  if (count) {
    count.textContent = `${shown.length} of ${rows.length} ${words.length ? "matching " : ""}rows`;
    box.querySelector(".more").hidden = shown.length === rows.length;
  }
}

function makeTablesSortable(scope) {
  for (const box of scope.querySelectorAll("div.table")) {
    const holder = box.closest("[id]") ?? scope;
    const name = `${holder.id} ${[...holder.querySelectorAll("div.table")].indexOf(box)}`;
    const choice = choices.get(name) ?? { place: null, direction: 1, filter: "", more: 0 };
    const change = (changes) => {
      choices.set(name, Object.assign(choice, changes));
      draw(box, choice);
    };
    box.querySelectorAll("thead th").forEach((heading, place) => {
      if (!heading.textContent) return;
      const onclick = () => change({ place, direction: choice.place === place ? -choice.direction : 1 });
      heading.replaceChildren(element("button", { onclick }, heading.textContent));
    });
    if (box.querySelector(".count")) {
      const oninput = (event) => change({ filter: event.target.value });
      box.prepend(element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the rows", value: choice.filter, oninput }));
      const onclick = () => change({ more: choice.more + MORE_ROWS });
      box.append(element("button", { className: "more", onclick }, "Show more"));
    }
    if (choices.has(name)) draw(box, choice);
  }
}

makeTablesSortable(document);

// Paper has nothing to click on.
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details:not([open])")];
  closed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
