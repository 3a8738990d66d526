// The address after # holds what is shown and the filters, by name, so Back, reloading and links all agree with the page.
// A step of the history holds what sets the page's height, and the browser then finds the reader's place again.
const CHOOSER = document.querySelector("main").dataset.chooser; // "prediction" or "set"
const articles = [...document.querySelectorAll("article")];
const tableElements = [...document.querySelectorAll(".scroll > table")];
const tables = new Map(); // by their place among those; made when they are first shown
const unknown = document.getElementById("unknown");
let asked; // the address, parsed
let place; // its part that chooses the article and the run shown

const parsed = (address) => new URLSearchParams(address.slice(1));
const spelled = (parts) => `#${new URLSearchParams(parts)}`;
const withFilters = (chosen, filters) => spelled({ ...chosen, ...(Object.keys(filters).length ? filters : { examples: "" }) });

function showOneOf(parts, key) {
  const shown = parts.find((part) => part.dataset.name === asked.get(key)) ?? parts[0];
  for (const part of parts) part.hidden = part !== shown;
  if (shown.dataset.name !== undefined) place[key] = shown.dataset.name;
  return shown;
}

function draw(address, step) {
  [asked, place] = [parsed(address), {}];
  const article = showOneOf(articles, CHOOSER);
  const run = showOneOf([...article.querySelectorAll(".run")], "run");
  unknown.hidden = !(CHOOSER in place) || [null, place[CHOOSER]].includes(asked.get(CHOOSER));
  unknown.textContent = inert(`This page has no ${CHOOSER} “${asked.get(CHOOSER)}”, so it shows “${place[CHOOSER]}”.`);
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = [...parsed(tab.hash)].every(([key, name]) => place[key] === name);
  for (const [at, table] of tableElements.entries()) {
    if (!tables.has(at) && !table.closest("[hidden]")) tables.set(at, new Table(table, () => remember()));
    if (step) tables.get(at)?.arrange(step.tables[at] ?? {});
  }
  const name = [place[CHOOSER], place.run && `run ${place.run}`].filter(Boolean).join(", ");
  drawList(examplesIn(run), name, asked, step?.shown ?? 0);
}

// A frame that is sandboxed, or given by srcdoc, may refuse any history. The page works without it.
function write(method, step, address) {
  try {
    history[method](step, "", address && location.href.split("#")[0] + address);
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
}

function remember() {
  write("replaceState", { shown: list.children.length, tables: Object.fromEntries([...tables].map(([at, table]) => [at, table.state])) });
}

function go(address, isNewStep = true) {
  if (address !== location.hash) write(isNewStep ? "pushState" : "replaceState", null, address);
  draw(address);
  remember();
}

// An address with a filter leads to the list, and one that only chooses leads to the figures.
function scrollToAsked() {
  const keys = [...asked.keys()];
  if (!keys.length) return;
  const id = asked.has("sets") ? "sets" : keys.every((key) => key === CHOOSER || key === "run") ? "details" : "examples";
  document.getElementById(id)?.focus({ preventScroll: true });
  document.getElementById(id)?.scrollIntoView();
}

function follow() {
  const step = history.state;
  draw(location.hash, step);
  if (step) return;
  scrollToAsked();
  remember();
}

// Typing is one step of the history, however many letters it takes.
form.oninput = (event) => go(withFilters(place, filtersInForm()), event.target.name !== "q" || !view.query);
form.onsubmit = (event) => event.preventDefault();
form.elements.clear.onclick = () => go(withFilters(place, {}));
more.onclick = () => {
  showMore(MORE).focus();
  remember();
};
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const to = Object.fromEntries(parsed(link.hash));
  if (link.closest("nav")) return go(spelled({ ...to, ...view.filters })); // another, under the same filters
  const stays = [undefined, place[CHOOSER]].includes(to[CHOOSER]);
  go(spelled({ ...(stays && place), ...(link.hash === "#examples" && view.filters), ...to }));
  scrollToAsked();
});
addEventListener("popstate", follow);
addEventListener("pageshow", () => fillForm(view.run, asked)); // a browser may put back what the form held before
form.hidden = false;
follow();
