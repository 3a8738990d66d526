// The address after # holds the prediction shown and the filters, so Back, reloading and links all agree with the list.
const FIRST = 20;
const MORE = 100;
const MISTAKES = ["type", "boundary", "both", "missed", "spurious"];
const KINDS = { confused: ["type"], unfound: ["type", "boundary", "both", "missed"], unfounded: ["spurious", "misplaced"] };
const KIND_NAMES = { misplaced: "not in gold", mistyped: "wrong type", right: "found", gone: "no longer predicted" };
const SIDE_OF_KIND = { spurious: "pred", misplaced: "pred", mistyped: "pred", gone: "baseline" }; // or else gold

const systems = JSON.parse(document.getElementById("data").textContent);
const articles = [...document.querySelectorAll("article")];
const section = document.getElementById("examples");
const [form, output, list] = ["form", "output", "ol"].map((tag) => section.querySelector(tag));
const [more, unlisted] = ["more", "unlisted"].map((id) => document.getElementById(id));
const controls = [...form.querySelectorAll("select, input")];
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const nameIn = (control, number) => form.elements[control].options[number + 1].textContent;
let view; // what the address asks for

for (const system of systems) {
  system.labels = system.labels.map(([kind, gold, pred, takenFor, change, group, total]) => ({ kind, gold, pred, takenFor, change, group, total }));
}

function fits(label, filters) {
  const kinds = filters.kind ? (KINDS[filters.kind] ?? [filters.kind]) : filters.change ? null : MISTAKES;
  if (filters.kind === (label.takenFor === null ? "confused" : "unfound")) return false;
  const facts = filters.kind === "confused" ? { ...label, pred: label.takenFor } : label;
  const agrees = (name) => !filters[name] || filters[name] === String(facts[name]);
  return (!kinds || kinds.includes(label.kind)) && ["gold", "pred", "change", "group"].every(agrees);
}

// Those whose chunk is the query, those whose chunk holds some of it, and those that have it nearby or as their id.
function search(system, rows, query, pattern) {
  const { start, end, passage, id } = system.examples;
  const tiers = [[], [], []];
  for (const row of rows) {
    if (system.passages.text[passage[row]]?.search(pattern) >= 0) {
      const text = new Passage(system, passage[row]);
      const [hits, { from, to }] = [text.hits(pattern), text.range(start[row], end[row])];
      const isWhole = hits.some((hit) => hit.from === from && hit.to === to);
      tiers[isWhole ? 0 : hits.some((hit) => hit.from < to && from < hit.to) ? 1 : 2].push(row);
    } else if (id?.[row] === query) tiers[2].push(row);
  }
  return tiers;
}

function item(row) {
  const { system, pattern } = view;
  const { sequence, id, start, end, label, passage } = system.examples;
  const { kind, gold, pred, change, group } = system.labels[label[row]];
  const text = new Passage(system, passage[row]);
  const ownSide = SIDE_OF_KIND[kind] ?? "gold";
  const own = { start: start[row], end: end[row], type: nameIn("gold", ownSide === "gold" ? gold : pred) };
  const types = [...new Set([gold, pred])].filter((type) => type !== null).map((type) => nameIn("gold", type));
  const sides = SIDES.slice(0, change ? 3 : 2);
  const isNested = sides.some((side) => text.marks(side).some((mark, at, all) => at && mark.start < all[at - 1].end));
  const place = [
    ...(isNested ? ["nested, so only the chunks that touch it are marked"] : []),
    `sequence ${sequence[row]}${id?.[row] ? `, id ${id[row]}` : ""}`,
    ...(system.unit === "strings" ? [] : [`${system.unit === "chars" ? "characters" : "tokens"} ${own.start}–${own.end}`]),
    ...(group === null ? [] : [nameIn("group", group)]),
  ];
  const head = element("div", "head", element("b", "", KIND_NAMES[kind] ?? kind), element("bdi", "", types.join(" → ")));
  if (change) head.append(element("b", `badge ${change}`, change.replace("_", " ")));
  head.append(element("span", "note", place.join(" · ")));

  const made = element("li", "", head);
  for (const side of sides) {
    const marks = text.marks(side);
    const isOwn = (mark) => mark.start === own.start && mark.end === own.end && inert(mark.type) === own.type;
    const overlapping = marks.filter((mark) => mark.start < own.end && own.start < mark.end);
    // Of nested chunks, only the nearest stand out: the chunk itself, those at its boundaries, or those of its type.
    const nearest = [
      overlapping.filter(isOwn),
      overlapping.filter((mark) => mark.start === own.start && mark.end === own.end),
      overlapping.filter((mark) => inert(mark.type) === own.type),
    ].find((some) => some.length);
    const focused = (isNested ? overlapping : marks).map((mark) => ({ ...mark, focus: ((isNested && nearest) || overlapping).includes(mark) }));
    made.append(element("span", "note", side), element("div", side, ...text.lines(focused, text.hits(pattern))));
  }
  made.tabIndex = -1;
  return made;
}

function describe() {
  const { system, name, filters, listed, rows, inChunk } = view;
  const total = system.labels.reduce((sum, label) => sum + (fits(label, filters) ? label.total : 0), 0);
  const chosen = controls.filter((control) => control.value && control.options);
  const terms = chosen.map((control) => `${control.labels[0].firstChild.data.trim().toLowerCase()}: ${control.selectedOptions[0].text}`);
  const noun = filters.change || filters.kind === "unfounded" ? "chunk" : "mistake";
  const scope = [name, ...terms].filter(Boolean).join(", ");
  const found = filters.q ? ` “${filters.q}” is in the chunk of ${count(inChunk)}, and near ${count(rows.length - inChunk)} more.` : "";
  const shown = list.children.length < rows.length ? ` The first ${count(list.children.length)} are shown.` : "";
  output.replaceChildren(element("b", "", counted(total, noun)), inert(`${scope && ` (${scope})`}.${found}${shown}`));

  const why = `A page keeps up to ${count(Number(section.dataset.limit))} mistakes of a prediction, and as many other chunks; --errors FILE and --changes FILE list all.`;
  unlisted.textContent = listed < total ? `Only ${count(listed)} of them are in this page, to be shown and searched. ${why}` : "";
}

function show(number) {
  const done = list.children.length;
  const items = view.rows.slice(done, done + number).map(item);
  list.append(...items);
  more.hidden = list.children.length === view.rows.length;
  describe();
  return items[0];
}

function follow() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const article = articles.find((one) => one.dataset.system === asked.get("system")) ?? articles[0];
  for (const one of articles) one.hidden = one !== article;
  for (const tab of document.querySelectorAll("nav a")) tab.setAttribute("aria-current", tab.dataset.system === article.dataset.system);
  const filters = {};
  for (const control of controls) {
    const wanted = asked.get(control.name) ?? "";
    if (control.value !== wanted) control.value = wanted;
    if (control.selectedIndex < 0) control.value = "";
    filters[control.name] = control.value.trim();
  }
  const system = systems[article.dataset.system];
  const fitting = system.labels.map((label) => fits(label, filters));
  const rows = [...system.examples.label.keys()].filter((row) => fitting[system.examples.label[row]]);
  view = { system, number: article.dataset.system, name: article.dataset.name, filters, listed: rows.length, rows };
  if (filters.q) {
    view.pattern = patternOf(filters.q);
    const tiers = search(system, rows, filters.q, view.pattern);
    Object.assign(view, { rows: tiers.flat(), inChunk: tiers[0].length + tiers[1].length });
  }
  list.replaceChildren();
  show(FIRST);
}

function go(address, isNewStep = true) {
  if (address !== location.hash) history[isNewStep ? "pushState" : "replaceState"](null, "", address);
  follow();
}

function addressOf(system, chosen = controls.filter((control) => control.value)) {
  return `#${new URLSearchParams([["system", system], ...chosen.map((control) => [control.name, control.value])])}`;
}

// Typing is one step of the history, however many letters it takes.
form.oninput = (event) => go(addressOf(view.number), event.target.name !== "q" || !view.filters.q);
form.onsubmit = (event) => event.preventDefault();
form.elements.clear.onclick = () => go(addressOf(view.number, []));
more.onclick = () => show(MORE).focus();
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { to, system } = link.dataset;
  if (system) go(addressOf(system)); // another prediction, under the same filters
  else if (to !== "examples") go(link.hash);
  if (system) return;
  const target = document.getElementById(to ?? "examples");
  target.focus({ preventScroll: true });
  target.scrollIntoView();
});
addEventListener("popstate", follow);
addEventListener("pageshow", follow);
form.hidden = false;
follow();
