// The overview's rows. Only those in sight are in the document, so their number does not matter.

import { fill, h } from "./dom.js";
import { linkTo } from "./route.js";
import { age, sign } from "./words.js";

/** As in fleet.css. */
const ROW_HEIGHT = 44;
const SPARE_ROWS = 8;

export class List {
  #sheet = h("div", { class: "sheet" });
  element = h("div", { class: "rows", role: "listbox", "aria-label": "Resources", tabindex: "0" }, this.#sheet);
  /** @type {Row[]} */
  #rows = [];
  /** @type {Map<Row, HTMLElement>} */
  #drawn = new Map();
  /** The id of the row that Enter opens. */
  #cursor = "";

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.element.addEventListener("scroll", () => this.#draw(), { passive: true });
    addEventListener("resize", () => this.#draw(), { signal });
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.#rows = rows;
    this.#sheet.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.#draw();
  }

  /** @param {number} step */
  move(step) {
    const from = this.#rows.findIndex((row) => row.id === this.#cursor);
    const index = Math.max(0, Math.min(this.#rows.length - 1, from + step));
    this.#cursor = this.#rows[index]?.id ?? "";
    const [top, list] = [index * ROW_HEIGHT, this.element];
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
    list.focus();
    this.#draw();
  }

  open() {
    const row = this.#rows.find((row) => row.id === this.#cursor) ?? this.#rows[0];
    if (row) location.hash = linkTo(row.id);
  }

  #draw() {
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const visible = this.#rows.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    this.#drawn = new Map(visible.map((row) => [row, this.#drawn.get(row) ?? rowElement(row)]));
    for (const [offset, [row, element]] of [...this.#drawn].entries()) {
      element.id = `row-${first + offset}`;
      element.style.top = `${(first + offset) * ROW_HEIGHT}px`;
      element.ariaSelected = String(row.id === this.#cursor);
      if (row.id === this.#cursor) this.element.setAttribute("aria-activedescendant", element.id);
    }
    fill(this.#sheet, ...this.#drawn.values());
  }
}

/** @param {Row} row */
function rowElement(row) {
  return h(
    "a",
    { class: "row", role: "option", tabindex: "-1", href: linkTo(row.id), "data-health": row.health },
    sign(row.health),
    h("strong", { title: row.name }, row.name),
    h("span", { title: row.apiVersion }, row.kind),
    h("span", {}, row.namespace),
    h("span", { class: "says", title: row.summary }, row.summary),
    h("span", { class: "since" }, row.since && age(row.since)),
  );
}
