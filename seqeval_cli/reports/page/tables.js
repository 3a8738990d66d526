// Tables that sort by any column, show the rows that they hide, and keep the keyboard's focus in view.
const ROWS_AT_ONCE = Number(document.querySelector("main").dataset.rows);
const ROWS_IN_VIEW = 16; // about as many as a tall box shows
const byText = new Intl.Collator("en", { numeric: true }).compare;

class Table {
  constructor(table, onChange) {
    Object.assign(this, { box: table.parentElement, body: table.tBodies[0], heads: [...table.tHead.rows[0].cells] });
    this.rows = [...this.body.rows].filter((row) => !row.matches(".total"));
    this.later = table.querySelector("script");
    this.count = this.rows.length + Number(this.later?.dataset.count ?? 0);
    this.state = {}; // the `column` to sort by, whether it is `descending`, and how many rows were `opened`
    const change = (state) => {
      this.arrange({ ...this.state, ...state });
      onChange();
    };
    for (const [column, head] of this.heads.entries()) {
      if (table.matches(".heat") || head.matches(".track") || this.count < 2) continue;
      const button = element("button", "", ...head.childNodes);
      button.onclick = () => change({ column, descending: column === this.state.column && !this.state.descending });
      head.append(button);
    }
    if (this.box.matches(".tall") && this.count > ROWS_IN_VIEW) {
      this.button = element("button", "rows");
      this.button.onclick = () => {
        change({ opened: this.nextOpened });
        if (!this.state.opened) this.button.scrollIntoView({ block: "nearest" });
      };
      this.box.after(this.button);
      this.nameButton();
    }
  }

  // Each press shows four times as many, since a browser takes seconds to lay out all of a huge table.
  get nextOpened() {
    return this.state.opened === this.count ? 0 : Math.min(this.count, 4 * (this.state.opened || ROWS_AT_ONCE));
  }

  nameButton() {
    const next = this.nextOpened;
    this.button.textContent = !next ? "Show fewer rows" : `Show ${next < this.count ? `${count(next)} of` : "all"} ${counted(this.count, "row")}`;
  }

  arrange(state) {
    if (JSON.stringify(state) === JSON.stringify(this.state)) return;
    const { column, descending, opened } = (this.state = state);
    if (this.rows.length < this.count) {
      const parsed = Object.assign(document.createElement("template"), { innerHTML: this.later.textContent });
      this.rows = [...this.rows, ...parsed.content.children];
    }
    const rows = column === undefined ? this.rows : this.sorted(column, descending ? -1 : 1);
    const shown = this.button ? rows.slice(0, opened || ROWS_AT_ONCE) : rows;
    this.body.replaceChildren(...this.body.querySelectorAll(".total"), ...shown);
    this.heads.forEach((head, at) => (head.ariaSort = at !== column ? null : descending ? "descending" : "ascending"));
    this.box.classList.toggle("open", Boolean(opened));
    if (this.button) this.nameButton();
  }

  // A cell without a number, such as the dash of a type without chunks, comes last either way.
  sorted(column, sign) {
    const keyed = this.rows.map((row) => ({ row, text: row.cells[column].textContent.trim() }));
    if (!column || this.heads[column].matches(".words")) keyed.sort((one, other) => sign * byText(one.text, other.text));
    else {
      for (const one of keyed) one.value = sign * parseFloat(one.text.replaceAll(",", ""));
      keyed.sort((one, other) => isNaN(one.value) - isNaN(other.value) || one.value - other.value || 0);
    }
    return keyed.map((one) => one.row);
  }
}

// A browser takes a cell under a sticky row or column to be in view, and so does not scroll to it.
document.addEventListener("focusin", ({ target }) => {
  const [cell, box] = [target.closest("th, td"), target.closest(".scroll")];
  if (!cell || !box || !target.matches(":focus-visible")) return;
  const [table, row] = [cell.closest("table"), cell.parentElement];
  const [own, frame, first, last] = [cell, box, row.cells[0], row.lastElementChild].map((one) => one.getBoundingClientRect());
  const shift = (start, end, low, high) => Math.min(start - low, Math.max(0, end - high));
  if (row.parentElement.matches("tbody")) {
    const [head, foot] = [table.tHead, table.tFoot].map((part) => part?.offsetHeight ?? 0);
    box.scrollTop += shift(own.top, own.bottom, frame.top + head + 1, frame.top + box.clientHeight - foot - 1);
  }
  if (cell !== row.cells[0]) {
    const stuck = table.matches(".many") && cell !== row.lastElementChild ? last.width : 0;
    box.scrollLeft += shift(own.left, own.right, frame.left + first.width + 1, frame.left + box.clientWidth - stuck - 1);
  }
});
