"use strict";

function caseTable(section) {
  const list = section.querySelector(".rows");
  const search = section.querySelector("[type=search]");
  const status = section.querySelector("[role=status]");
  const [previous, next] = section.querySelectorAll(".pager button");
  const size = Number(section.dataset.pageSize);
  const rows = Array.from(list.children, (node) => ({
    node,
    words: node.dataset.words.toLowerCase(),
    is: node.dataset.is,
  }));
  const number = (n) => n.toLocaleString("en");
  let matches = rows;
  let first = 0;

  function element(row) {
    if (row.node.localName === "script") {
      const markup = row.node.textContent; // Escaped by the template, like the first page.
      row.node = document.createElement("div");
      row.node.innerHTML = markup;
    }
    return row.node;
  }

  function show() {
    const page = matches.slice(first, first + size);
    const last = first + page.length;
    list.replaceChildren(...page.map(element));
    status.textContent = page.length
      ? `${number(first + 1)}–${number(last)} of ${number(matches.length)}`
      : "No case matches.";
    previous.hidden = next.hidden = matches.length <= size;
    previous.ariaDisabled = String(first === 0); // Not `disabled`, which would drop the focus.
    next.ariaDisabled = String(last === matches.length);
  }

  function filter() {
    const terms = search.value.toLowerCase().split(/\s+/);
    const kind = section.querySelector("[name=show]:checked").value;
    matches = rows.filter((row) => row.is.includes(kind) && terms.every((t) => row.words.includes(t)));
    first = 0;
    show();
  }

  section.addEventListener("input", filter);
  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      if (button.ariaDisabled === "true") return;
      first += size * Number(button.value);
      show();
      section.scrollIntoView();
    });
  }
  section.addEventListener("keydown", (event) => {
    const stops = [search, ...list.querySelectorAll("summary")];
    const at = stops.indexOf(event.target);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (at < 0 || !step) return;
    event.preventDefault();
    stops[at + step]?.focus();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
  });

  section.querySelector(".filter").hidden = false;
  show();
  if (rows.length === 1 || rows[0].is.includes("failed")) list.querySelector("details").open = true;
}

function stateGraph(card) {
  const states = [...card.querySelectorAll(".state")];
  const arrows = [...card.querySelectorAll(".arrow")];
  const place = (state) => state.transform.baseVal[0].matrix;

  function select(state) {
    const at = String(states.indexOf(state));
    for (const other of states) other.tabIndex = other === state ? 0 : -1;
    for (const arrow of arrows) arrow.classList.toggle("lit", arrow.dataset.from === at);
    const ways = arrows.filter((arrow) => arrow.dataset.from === at).map((a) => a.textContent);
    const about = state.querySelector("title").textContent;
    card.querySelector(".about").textContent = `${about}\nNext: ${ways.join(" | ") || "nothing"}`;
  }

  function move(event) {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!way) return;
    event.preventDefault();
    const from = place(event.target);
    const ahead = states
      .map((state) => ({ state, x: place(state).e - from.e, y: place(state).f - from.f }))
      .filter(({ x, y }) => x * way[0] + y * way[1] > 0);
    const distance = ({ x, y }) => Math.abs(x) * 1000 + Math.abs(y); // The nearest column first.
    ahead.sort((a, b) => distance(a) - distance(b))[0]?.state.focus();
  }

  card.addEventListener("focusin", ({ target }) => states.includes(target) && select(target));
  for (const state of states) state.addEventListener("keydown", move);
}

document.querySelectorAll("[data-page-size]").forEach(caseTable);
document.querySelectorAll(".graph").forEach(stateGraph);
