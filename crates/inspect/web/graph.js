// The graph of one composite, with the causes and the ways to them picked out.

import { fill, h, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { figure, HEALTH, sign, summary } from "./words.js";

/** @typedef {import("./layout.js").Box} Box */

const [WIDTH, HEIGHT] = [204, 58];
const [COLUMN, ROW] = [WIDTH + 40, HEIGHT + 10];
const CORNER = 10;

export class Graph {
  #canvas = h("div", { class: "canvas" });
  element = h("div", { class: "graph", role: "tree", "aria-label": "Resources", tabindex: "0" }, this.#canvas);
  /** @type {Set<string>} */
  #unfolded = new Set();
  /** @type {Box[]} */
  #boxes = [];
  /** The name of the box that the keys start from. It is the selected one, or a fold. */
  #cursor = "";
  #selected = "";
  #redraw = () => {};
  #select;

  /** @param {(name: string) => void} select */
  constructor(select) {
    this.#select = select;
  }

  /**
   * @param {Picture} picture
   * @param {number} selected
   */
  show(picture, selected) {
    this.#redraw = () => this.show(picture, selected);
    const boxes = layOut(picture, selected, this.#unfolded);
    const name = boxes.find((box) => box.index === selected && !box.hidden)?.name ?? "";
    const hasMoved = name !== this.#selected;
    if (hasMoved || !boxes.some((box) => box.name === this.#cursor)) this.#cursor = name;
    [this.#boxes, this.#selected] = [boxes, name];
    const extent = (/** @type {"row" | "column"} */ axis) => boxes.reduce((most, box) => Math.max(most, box[axis]), 0);
    this.#canvas.style.width = `${extent("column") * COLUMN + WIDTH}px`;
    this.#canvas.style.height = `${extent("row") * ROW + HEIGHT}px`;
    const elements = boxes.map((box, place) => this.#boxElement(box, picture.nodes[box.index], place));
    this.#canvas.replaceChildren(edges(boxes, picture), ...elements);
    if (hasMoved) this.#reveal();
  }

  /** @param {string} key */
  press(key) {
    const at = this.#boxes.find((box) => box.name === this.#cursor);
    if (!at || !(key === "Enter" || key.startsWith("Arrow"))) return false;
    const to = key === "Enter" ? undefined : neighbour(this.#boxes, at, key);
    if (key === "Enter") this.#choose(at);
    else if (to) this.#moveTo(to);
    this.element.focus();
    return true;
  }

  /** @param {Box} box */
  #moveTo(box) {
    this.#cursor = box.name;
    if (box.hidden) this.#redraw();
    else this.#select(box.name);
    this.#reveal();
  }

  /** @param {Box} box */
  #choose(box) {
    if (!box.hidden) return this.#moveTo(box);
    this.#unfolded.add(box.name);
    this.#redraw();
  }

  #reveal() {
    this.#canvas.querySelector(".cursor")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /**
   * @param {Box} box
   * @param {TreeNode} node
   * @param {number} place
   */
  #boxElement(box, node, place) {
    const element = h("div", {
      id: `box-${place}`,
      class: `box ${box.part} ${box.hidden ? "fold" : ""}`,
      role: "treeitem",
      "aria-level": String(box.column + 1),
      "aria-selected": box.name === this.#selected,
      "data-health": node.standing.health,
      click: () => this.#choose(box),
    });
    fill(element, sign(node.standing.health), ...(box.hidden ? foldLabels(box, node) : labels(node)));
    const frame = { left: box.column * COLUMN, top: box.row * ROW, width: WIDTH, height: HEIGHT };
    for (const [property, pixels] of Object.entries(frame)) element.style.setProperty(property, `${pixels}px`);
    if (box.name === this.#cursor) {
      element.classList.add("cursor");
      this.element.setAttribute("aria-activedescendant", element.id);
    }
    return element;
  }
}

/** @param {TreeNode} node */
function labels({ address, standing, marks }) {
  const mark = marks[0]?.split(":")[0];
  return [
    h("small", {}, address.kind),
    h("strong", { title: address.name }, address.name),
    h("span", { class: "says", title: summary(standing) }, mark && h("em", {}, mark), standing.reason),
  ];
}

/**
 * @param {Box} box
 * @param {TreeNode} first
 */
function foldLabels(box, first) {
  const likeness = box.part ? "with the same cause" : `all ${HEALTH[first.standing.health].label}`;
  return [h("strong", {}, `${figure(box.hidden)} more`), h("span", { class: "says" }, likeness)];
}

/**
 * @param {Box[]} boxes
 * @param {Box} box
 * @param {string} key
 */
function neighbour(boxes, box, key) {
  if (key === "ArrowLeft") return box.parent;
  if (key === "ArrowRight") return boxes.find((other) => other.parent === box);
  const column = boxes.filter((other) => other.column === box.column);
  return column[column.indexOf(box) + (key === "ArrowDown" ? 1 : -1)];
}

/**
 * Drawn from the bottom up, so that where edges overlap the worst is on top.
 * @param {Box[]} boxes
 * @param {Picture} picture
 */
function edges(boxes, picture) {
  const drawing = svg("svg", { class: "edges", "aria-hidden": "true" });
  for (const box of boxes.toReversed()) {
    if (!box.parent) continue;
    const [x, y] = [box.parent.column * COLUMN + WIDTH, box.parent.row * ROW + HEIGHT / 2];
    const [trunk, endY] = [x + (COLUMN - WIDTH) / 2, box.row * ROW + HEIGHT / 2];
    const turns = `H${trunk - CORNER} q${CORNER},0 ${CORNER},${CORNER} V${endY - CORNER} q0,${CORNER} ${CORNER},${CORNER}`;
    const edge = svg("path", { d: `M${x},${y} ${endY === y ? "" : turns} H${box.column * COLUMN}` });
    if (box.cause !== undefined) edge.dataset.health = picture.causes[box.cause].health;
    drawing.append(edge);
  }
  return drawing;
}
