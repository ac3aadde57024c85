// The page holds each test and source as an inert <template>, and shows one at a time. That, and a
// list that grows by pages, keeps a large run quick. The address after the # names what is shown.
"use strict";

const ROWS_AT_ONCE = 200;
const byId = (id) => document.getElementById(id);
const shownSection = () => document.querySelector("main > section:not([hidden])");
const search = byId("search");
const outcome = byId("outcome");
const tests = [...document.querySelectorAll("template[data-test]")];
const sources = [...document.querySelectorAll("template[data-source]")];
const searchedText = new Map();
let matches = [];

const hasFailed = (test) => ["failed", "error"].includes(test.dataset.outcome);
const positions = new Map(tests.map((test, position) => [test, position]));
const failuresFirst = [...tests.filter(hasFailed), ...tests.filter((test) => !hasFailed(test))];

function isMatch(test, words) {
  if (outcome.value && test.dataset.outcome !== outcome.value) return false;
  if (words.length && !searchedText.has(test)) {
    searchedText.set(test, test.content.textContent.toLowerCase());
  }
  return words.every((word) => searchedText.get(test).includes(word));
}

function filterTests() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  matches = failuresFirst.filter((test) => isMatch(test, words));
  byId("count").textContent = `${matches.length.toLocaleString("en")} shown`;
  byId("test-list").replaceChildren();
  listMoreTests();
}

function listMoreTests() {
  const list = byId("test-list");
  for (const test of matches.slice(list.children.length, list.children.length + ROWS_AT_ONCE)) {
    const row = byId("test-row").content.cloneNode(true);
    const link = row.querySelector("a");
    const [file, ...name] = test.dataset.test.split("::");
    link.href = `#test/${positions.get(test)}`;
    link.className = test.dataset.outcome;
    // A long name may break after each underscore.
    const words = (name.join("::") || file).split(/(?<=_)/);
    link.prepend(...words.flatMap((word) => [word, document.createElement("wbr")]));
    link.querySelector("small").textContent = `${test.dataset.outcome} · ${file}`;
    list.append(row);
  }
  byId("more").hidden = list.children.length === matches.length;
}

function markCurrent(selector, address) {
  for (const link of document.querySelectorAll(selector)) {
    if (link.getAttribute("href") === address) link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
}

function fill(article, template) {
  article.replaceChildren(template ? template.content.cloneNode(true) : "");
  article.scrollTop = 0;
}

function showTest(position) {
  const test = tests[position] ?? matches[0];
  fill(byId("test-view"), test);
  while (byId("test-list").children.length <= matches.indexOf(test)) listMoreTests();
  markCurrent("#test-list a", `#test/${positions.get(test)}`);
}

// The address is a file's path, or that with a line's number as one more part.
function showSource(parts) {
  const line = /^\d+$/.test(parts.at(-1)) ? parts.pop() : null;
  const path = parts.join("/");
  const source = sources.find((each) => each.dataset.source === path) ?? sources[0];
  const view = byId("source-view");
  fill(view, source);
  markCurrent("#source-list a", `#source/${source?.dataset.source}`);
  const row = line && view.querySelector(`[data-line="${line}"]`);
  row?.classList.add("chosen");
  row?.scrollIntoView({ block: "center" });
}

function show() {
  const [wanted, ...parts] = location.hash.slice(1).split("/");
  const sections = [...document.querySelectorAll("main > section")];
  const shown = sections.find((section) => section.dataset.view === wanted) ?? sections[0];
  for (const section of sections) section.hidden = section !== shown;
  markCurrent("header nav a", `#${shown.dataset.view}`);
  if (shown.dataset.view === "test") showTest(parts[0]);
  if (shown.dataset.view === "source") showSource(parts);
  shown.querySelector(".list [aria-current]")?.scrollIntoView({ block: "nearest" });
  if (![search, outcome].includes(document.activeElement)) focusContent();
}

// The arrow keys then scroll what is shown, and Tab enters it without passing through the list.
function focusContent() {
  const content = shownSection().querySelector("article") ?? shownSection();
  content.tabIndex = -1;
  content.focus();
}

function showMatches() {
  filterTests();
  location.replace("#test");
  show();
}

// In a list the next entry opens at once. Elsewhere the next link gets the focus.
function step(distance) {
  const section = shownSection();
  const list = section.querySelector(".list");
  const linksNow = () => [...(list ?? section).querySelectorAll("a")];
  const from = list ? list.querySelector("[aria-current]") : document.activeElement;
  const next = linksNow().indexOf(from) + distance;
  if (next === linksNow().length && section.dataset.view === "test") listMoreTests();
  const link = linksNow()[next];
  if (link && list) {
    location.replace(link.getAttribute("href"));
    show();
  } else {
    link?.focus();
  }
}

function foldAll() {
  const folds = [...shownSection().querySelectorAll("details")];
  const shouldOpen = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = shouldOpen;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === outcome) return;
  if (event.target === search) {
    if (["Enter", "ArrowDown", "Escape"].includes(event.key)) {
      event.preventDefault();
      focusContent();
    }
    return;
  }
  const view = document.querySelectorAll("header nav a")[Number(event.key) - 1];
  if (event.key === "/") search.select();
  else if (event.key === "j") step(1);
  else if (event.key === "k") step(-1);
  else if (event.key === "f") foldAll();
  else if (view) view.click();
  else return;
  event.preventDefault();
});
search.addEventListener("input", showMatches);
outcome.addEventListener("change", showMatches);
byId("more").addEventListener("click", listMoreTests);
window.addEventListener("hashchange", show);
filterTests();
show();
