// A passage: its text, searched, and drawn with each side's chunks.
const SIDES = ["gold", "pred", "baseline", "clear"]; // the last is what no prediction covers of gold
const ACTIVE = /[\x00-\x08\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g; // these must show, not act
const inert = (text) => text.replace(ACTIVE, (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? inert(child) : child)));
  return made;
}

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

// Latin, Greek and Cyrillic letters lose their accents, one for one, so that positions in the text stay as they are.
const ACCENTED = /[\u00c0-\u04ff\u1e00-\u1fff]/g;
const ACCENTS = /[\u0300-\u036f]/g; // as characters of their own
const STROKED = { ø: "o", Ø: "O", ł: "l", Ł: "L", đ: "d", Đ: "D", ı: "i" }; // Unicode does not take these apart
const unaccented = (text) => text.replace(ACCENTED, (letter) => STROKED[letter] ?? letter.normalize("NFD")[0]);
const IN_WORD = "[\\p{L}\\p{N}\\p{M}]";
const UNSPACED = /[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{scx=Thai}\p{scx=Laoo}\p{scx=Khmr}\p{scx=Mymr}]/u;

// For unaccented text: the words as typed; or whole tokens that spell them, so that 北京 finds "北 京".
function patternOf(query, wholeWords) {
  const literal = (letter) => `${letter.replace(/[\\^$.*+?()[\]{}|/]/, "\\$&")}${ACCENTS.source}*`;
  const isEdge = (letter) => wholeWords && new RegExp(IN_WORD, "u").test(letter) && !UNSPACED.test(letter);
  const spelled = (text) => {
    const letters = [...text.replace(/\s/g, "")];
    const words = text.split(/\s+/).map((word) => [...word].map(literal).join(""));
    const [before, after] = [isEdge(letters[0]) ? `(?<!${IN_WORD})` : "", isEdge(letters.at(-1)) ? `(?!${IN_WORD})` : ""];
    return [before + words.join("\\s+") + after, `(?<!\\S)${letters.map(literal).join("\\s*")}(?!\\S)`];
  };
  const bare = unaccented(query).replace(ACCENTS, "").trim() || query;
  const forms = new Set([bare, bare.normalize("NFC"), bare.normalize("NFD")]);
  return new RegExp([...forms].flatMap(spelled).join("|"), "giu");
}

class Passage {
  constructor(run, number) {
    const { start, end, length, text } = run.passages;
    Object.assign(this, { run, number, start: start[number], end: end[number], length: length[number] });
    const inChars = run.unit === "chars";
    this.gap = inChars ? 0 : 1; // the space after each token
    this.text = text[number];
    if (this.text === null && !inChars) {
      this.text = Array.from({ length: this.end - this.start }, (_, at) => `#${this.start + at}`).join(" ");
    }
    this.indices = [0]; // where each token or character begins in the text
    for (const unit of inChars ? (this.text ?? "") : this.text.split(" ")) {
      this.indices.push(this.indices.at(-1) + unit.length + this.gap);
    }
    // Strings without a place have positions past the end of the text.
    if (this.text !== null && this.start + this.indices.length - 1 < this.end) this.length = this.end = this.start + this.indices.length - 1;
    if (!inChars) this.text = this.text.replaceAll("\u00a0", " "); // those inside tokens
  }

  // From positions in the sequence to indices into the text. Without a text they stay positions.
  range(start, end) {
    const [from, to] = [Math.max(start, this.start), Math.min(end, this.end)];
    if (this.text === null) return { from, to };
    return { from: this.indices[from - this.start], to: this.indices[to - this.start] - this.gap };
  }

  hits(pattern) {
    const matches = pattern && this.text !== null ? [...unaccented(this.text).matchAll(pattern)] : [];
    return matches.map((match) => ({ from: match.index, to: match.index + match[0].length, tag: "mark" }));
  }

  marks(side) {
    const { marks, passages } = this.run;
    const found = [];
    for (let at = passages.marks[this.number]; at < passages.marks[this.number + 1]; at++) {
      const mark = { start: marks.start[at], end: marks.end[at], type: marks.names[marks.type[at]], link: marks.link?.[at], gaps: marks.gaps?.[at] };
      if (SIDES[marks.side[at]] === side) found.push(mark);
    }
    return found;
  }

  // A paragraph in which chunks nest, and further ones for those that cross another.
  // `highlights` are ranges of the text, each with the `tag` that sets it off.
  lines(marks, highlights) {
    const lines = [];
    const whole = this.range(this.start, this.end);
    const pieces = marks.flatMap(piecesOf).filter((piece) => piece.start < this.end && this.start < piece.end);
    for (const mark of pieces.toSorted((one, other) => one.start - other.start || other.end - one.end || one.focus - other.focus)) {
      const node = { ...mark, ...this.range(mark.start, mark.end), inside: [] };
      if (!lines.some((line) => nest(node, line))) lines.push({ ...whole, inside: [node] });
    }
    const [before, after] = [this.start > 0 ? "… " : "", this.end < this.length ? " …" : ""];
    return (lines.length ? lines : [{ ...whole, inside: [] }]).map((line) => {
      const paragraph = element("p", "", before, ...this.contents(line, highlights), after);
      paragraph.dir = "auto";
      paragraph.style.setProperty("--depth", depth(line) - 1);
      return paragraph;
    });
  }

  contents({ from, to, inside, type }, highlights) {
    // Strings without offsets have no sentence: between those of this side stand only the other side's.
    const words = (from, to) => (this.run.unit === "strings" && type === undefined ? [" "] : this.words(from, to, highlights));
    const parts = [];
    for (const node of inside) {
      const label = element("small", "", element("bdi", "", node.type), node.piece ?? "");
      if (node.link && !node.isContinued) label.append(" ", element("bdi", "link", node.link));
      const chunk = element("span", node.focus ? "chunk focus" : "chunk", ...this.contents(node, highlights), label);
      chunk.style.setProperty("--depth", depth(node));
      parts.push(...words(from, node.from), chunk);
      from = node.to;
    }
    return [...parts, ...words(from, to)];
  }

  words(from, to, highlights) {
    const near = highlights.filter((one) => one.from < to && from < one.to);
    const inner = near.flatMap((one) => [one.from, one.to]).filter((at) => from < at && at < to);
    const edges = from < to ? [...new Set([from, ...inner, to])].sort((one, other) => one - other) : [];
    return edges.slice(1).map((last, at) => {
      const first = edges[at];
      const words = this.text === null ? ` ${first}–${last} ` : this.text.slice(first, last);
      return near.filter((one) => one.from < last && first < one.to).reduce((node, one) => element(one.tag, "", node), words);
    });
  }
}

// A span in pieces is drawn as a chunk for each, numbered. Its gaps count from its start.
function piecesOf(mark) {
  if (!mark.gaps?.length) return [mark];
  const edges = [mark.start, ...mark.gaps.map((at) => mark.start + at), mark.end];
  const total = edges.length / 2;
  return Array.from({ length: total }, (_, at) => (
    { ...mark, start: edges[2 * at], end: edges[2 * at + 1], piece: ` ${at + 1}/${total}`, isContinued: at + 1 < total }
  ));
}

// Chunks come from left to right, so a new one can only meet the last of each level.
function nest(node, outer) {
  const last = outer.inside.at(-1);
  if (!last || last.to <= node.from) return outer.inside.push(node);
  return node.to <= last.to && nest(node, last);
}

const depth = (node) => Math.min(6, Math.max(0, ...node.inside.map((inner) => 1 + depth(inner))));
