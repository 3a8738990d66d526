// Without this script the page is complete, with every example shown.
const PAGE = 25;

for (const section of document.querySelectorAll(".examples")) {
  const form = section.querySelector("form");
  const more = section.querySelector("button");
  const items = [...section.querySelectorAll("li")];
  const { kind, type, words, count } = form.elements;

  function show(limit) {
    const wanted = words.value.toLowerCase();
    let matches = 0;
    for (const item of items) {
      const fits =
        (!kind.value || item.dataset.kind === kind.value) &&
        (!type.value || item.dataset.type === type.value) &&
        item.dataset.words.toLowerCase().includes(wanted);
      item.hidden = !fits || ++matches > limit;
    }
    count.value = `${Math.min(matches, limit)} of ${matches} examples`;
    more.hidden = matches <= limit;
    more.onclick = () => show(limit + 4 * PAGE);
  }

  form.hidden = false;
  form.oninput = () => show(PAGE);
  form.onsubmit = (event) => event.preventDefault();
  show(PAGE);
}
