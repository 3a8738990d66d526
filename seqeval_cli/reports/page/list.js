// The list of examples: those of one run that the filters keep, drawn a part at a time.
const FIRST = 20;
const MORE = 100;
const CHANGES = { worse: ["broken", "new_false"], better: ["fixed", "gone_false"] };
const KIND_NAMES = { misplaced: "not in gold", extra: "not in gold", mislabelled: "wrong type", right: "found", gone: "no longer predicted" };
const SIDE_OF_KIND = { spurious: "pred", misplaced: "pred", mislabelled: "pred", extra: "pred", gone: "baseline" }; // or else gold

const section = document.getElementById("examples");
const [form, output, list] = ["form", "output", "ol"].map((tag) => section.querySelector(tag));
const [more, unlisted] = ["more", "unlisted"].map((id) => document.getElementById(id));
const controls = [...form.querySelectorAll("select, input")];
const MISTAKES = [...form.querySelectorAll("[data-mistake]")].map((option) => option.value);
let view = {}; // the run, its filters, and the rows that they keep

// A run's examples are parsed when it is first shown, so a page of many opens as quickly as a page of one.
function examplesIn(part) {
  if (part.examples) return part.examples;
  const run = JSON.parse(part.querySelector("script[type='application/json']").textContent);
  const type = (number) => run.types[number] ?? null;
  run.labels = run.labels.map(([kind, gold, pred, takenFor, change, group, cause, total]) => (
    { kind, gold: type(gold), pred: type(pred), takenFor: type(takenFor), change, group: run.groups[group] ?? null, cause, total }
  ));
  return (part.examples = run);
}

function isOfKind(label, filters) {
  const isOfGold = MISTAKES.includes(label.kind) && label.kind !== "spurious";
  switch (filters.kind) {
    case "confused": return isOfGold && label.takenFor !== null && label.takenFor !== label.gold;
    case "unfound": return isOfGold && label.takenFor === null;
    case "unfounded": return SIDE_OF_KIND[label.kind] === "pred" && label.gold === null;
    case undefined: // every false prediction of a type counts against it, though --errors has no row for an extra one
      return "change" in filters || "cause" in filters || MISTAKES.includes(label.kind) || (label.kind === "extra" && label.pred === (filters.type ?? filters.pred));
    default: return label.kind === filters.kind;
  }
}

function fits(label, filters) {
  const pred = filters.kind === "confused" ? label.takenFor : label.pred;
  const changes = Object.keys(CHANGES).filter((name) => CHANGES[name].includes(label.change));
  const facts = { type: [label.gold, pred], gold: [label.gold], pred: [pred], group: [label.group], cause: [label.cause], change: [label.change, ...changes] };
  return isOfKind(label, filters) && Object.keys(facts).every((name) => !(name in filters) || facts[name].includes(filters[name]));
}

// Those whose chunk is the query, those whose chunk holds some of it, and those that have it nearby or as their id.
function search(run, rows, query, pattern) {
  const { start, end, passage, id, placeless } = run.examples;
  const tiers = [[], [], []];
  run.searched ??= run.passages.text.map((text) => text && unaccented(text));
  for (const row of rows) {
    if (placeless?.[row] && unaccented(placeless[row]).search(pattern) >= 0) tiers[1].push(row);
    else if (run.searched[passage[row]]?.search(pattern) >= 0) {
      const text = new Passage(run, passage[row]);
      const [hits, { from, to }] = [text.hits(pattern), text.range(start[row], end[row])];
      const isWhole = hits.some((hit) => hit.from === from && hit.to === to);
      tiers[isWhole ? 0 : hits.some((hit) => hit.from < to && from < hit.to) ? 1 : 2].push(row);
    } else if (id?.[row] === query) tiers[2].push(row);
  }
  return tiers;
}

function item(row) {
  const { run, pattern } = view;
  const { sequence, id, start, end, label, passage, placeless, nearest } = run.examples;
  const { kind, gold, pred, change, group, cause } = run.labels[label[row]];
  const text = new Passage(run, passage[row]);
  const own = { start: start[row], end: end[row], type: kind in SIDE_OF_KIND ? pred : gold };
  const types = [...new Set([gold, pred])].filter((type) => type !== null);
  const sides = SIDES.slice(0, change ? 3 : 2);
  const isNested = sides.some((side) => text.marks(side).some((mark, at, all) => at && mark.start < all[at - 1].end));
  const place = [
    ...(isNested ? ["nested, so only the chunks that touch it are marked"] : []),
    `sequence ${sequence[row]}${id?.[row] ? `, id ${id[row]}` : ""}`,
    ...(run.unit === "strings" || placeless?.[row] ? [] : [`${run.unit === "chars" ? "characters" : "tokens"} ${own.start}–${own.end}`]),
    ...(group === null ? [] : [group]),
  ];
  const head = element("div", "head", element("b", "", KIND_NAMES[kind] ?? kind), element("bdi", "", types.join(" → ")));
  if (change) head.append(element("b", `badge ${change}`, change.replace("_", " ")));
  if (cause) head.append(element("b", "badge bad", cause));
  head.append(element("span", "note", place.join(" · ")));

  const made = element("li", "", head);
  const add = (name, className, ...parts) => made.append(element("span", "note", name), element("div", className, ...parts));
  const hits = text.hits(pattern);
  const clear = text.marks("clear").map(({ start, end }) => ({ ...text.range(start, end), tag: "strong" }));
  for (const side of sides) {
    const marks = text.marks(side);
    const overlapping = marks.filter((mark) => mark.start < own.end && own.start < mark.end);
    const coinciding = overlapping.filter((mark) => mark.start === own.start && mark.end === own.end);
    const ofItsType = (some) => some.filter((mark) => mark.type === own.type);
    // Of nested chunks, only the nearest stand out: the chunk itself, those at its boundaries, or those of its type.
    const closest = [ofItsType(coinciding), coinciding, ofItsType(overlapping)].find((some) => some.length);
    const focused = (isNested ? overlapping : marks).map((mark) => ({ ...mark, focus: ((isNested && closest) || overlapping).includes(mark) }));
    add(side, side, ...text.lines(focused, side === "pred" ? [...hits, ...clear] : hits));
  }
  if (placeless?.[row]) {
    const chunk = element("span", "chunk focus", element("bdi", "", placeless[row]), element("small", "", element("bdi", "", own.type)));
    add("no place", SIDE_OF_KIND[kind] ?? "gold", chunk);
  }
  if (nearest?.[row]) add("text has", "", element("bdi", "", nearest[row]));
  made.tabIndex = -1;
  return made;
}

function describe() {
  const { run, name, filters, query, listed, rows, inChunk } = view;
  const total = run.labels.reduce((sum, label) => sum + (fits(label, filters) ? label.total : 0), 0);
  const chosen = controls.filter((control) => control.selectedIndex > 0);
  const terms = chosen.map((control) => `${control.labels[0].firstChild.data.trim().toLowerCase()}: ${control.selectedOptions[0].text}`);
  const noun = filters.change || filters.kind === "unfounded" ? "chunk" : "mistake";
  const scope = [name, ...terms].filter(Boolean).join(", ");
  const among = query ? ` with “${query}”, of ${count(listed)}` : "";
  const found = query && rows.length ? ` It is in the chunk of ${count(inChunk)}, and near ${count(rows.length - inChunk)}.` : "";
  const shown = list.children.length < rows.length ? ` The first ${count(list.children.length)} are shown.` : "";
  output.replaceChildren(element("b", "", counted(query ? rows.length : total, noun)), inert(`${among}${scope && ` (${scope})`}.${found}${shown}`));

  const why = `This page keeps up to ${count(run.limit)} mistakes of a prediction, and as many other chunks; --errors FILE and --changes FILE list all.`;
  unlisted.textContent = listed < total ? `Only ${count(listed)} of the ${count(total)} are in this page, to be shown and searched. ${why}` : "";
}

function showMore(number) {
  const done = list.children.length;
  const items = view.rows.slice(done, done + number).map(item);
  list.append(...items);
  more.hidden = list.children.length === view.rows.length;
  describe();
  return items[0];
}

// A name may be empty, so it is the first option, and not an empty value, that means "any".
function filtersInForm() {
  const isSet = (control) => (control.options ? control.selectedIndex > 0 : control.type === "checkbox" ? control.checked : control.value);
  return Object.fromEntries(controls.filter(isSet).map((control) => [control.name, control.value]));
}

function fillForm(run, asked) {
  const names = { type: run.types, gold: run.types, pred: run.types, group: run.groups, cause: [...new Set(run.labels.map((label) => label.cause))].filter(Boolean).sort() };
  for (const control of controls) {
    const wanted = asked.get(control.name);
    if (control.type === "checkbox") control.checked = wanted !== null;
    else if (control.options) choose(control, wanted, run === view.run ? undefined : names[control.name]);
    else if (control.value !== (wanted ?? "")) control.value = wanted ?? ""; // typing keeps its caret
  }
  const isOffered = { change: run.labels.some((label) => label.change), group: run.groups.length, cause: names.cause.length };
  for (const name in isOffered) form.elements[name].labels[0].hidden = !isOffered[name] && !asked.has(name);
}

// A name that this run lacks, as in a link to an earlier report, is chosen all the same, and so keeps nothing.
function choose(select, wanted, newNames) {
  if (newNames) select.replaceChildren(select.options[0]);
  for (const name of newNames ?? []) select.append(new Option(inert(name), name));
  const at = wanted === null ? 0 : [...select.options].findIndex((option, index) => index && option.value === wanted);
  if (at < 0) select.append(new Option(inert(wanted), wanted));
  select.selectedIndex = at < 0 ? select.length - 1 : at;
}

function drawList(run, name, asked, shown) {
  fillForm(run, asked);
  const filters = filtersInForm();
  const fitting = run.labels.map((label) => fits(label, filters));
  const rows = [...run.examples.label.keys()].filter((row) => fitting[run.examples.label[row]]);
  view = { run, name, filters, query: filters.q?.trim(), listed: rows.length, rows };
  if (view.query) {
    view.pattern = patternOf(view.query, "words" in filters);
    const tiers = search(run, rows, view.query, view.pattern);
    Object.assign(view, { rows: tiers.flat(), inChunk: tiers[0].length + tiers[1].length });
  }
  list.replaceChildren();
  showMore(Math.max(FIRST, shown));
}
