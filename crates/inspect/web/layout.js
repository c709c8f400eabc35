// Where each box of the graph goes. The worst child is level with its parent, so the way to the cause is a straight line.

import { HEALTHS } from "./words.js";

/** Siblings that are alike are folded when there are more than this many, and so many of them stay. */
const FOLD_ABOVE = 5;
const KEPT = 3;

/**
 * @typedef {object} Box
 * @property {string} name Stays the same from one picture to the next.
 * @property {number} index Its node or, for a fold, the first that it hides.
 * @property {number} hidden How many siblings it stands for, if it is a fold.
 * @property {"cause" | "path" | ""} part Whether it is a cause, or lies above one.
 * @property {number | undefined} cause The first cause at it or below it.
 * @property {Box | undefined} parent
 * @property {number} column
 * @property {number} row
 */

/**
 * A name for each node. One object can be in a tree twice.
 * @param {TreeNode[]} nodes
 */
export function namesOf(nodes) {
  const seen = new Set();
  return nodes.map(({ id }, index) => (seen.size < seen.add(id).size ? id : `${id}~${index}`));
}

/**
 * The boxes, depth first. The selected node is never folded away.
 * @param {Picture} picture
 * @param {number} selected
 * @param {Set<string>} unfolded Names of folds.
 */
export function layOut({ nodes, causes }, selected, unfolded) {
  const names = namesOf(nodes);
  const causeOf = new Map(causes.flatMap((cause, rank) => cause.nodes.map((index) => [index, rank])));
  const [leadsTo, pinned] = [spreadUp(nodes, causeOf), spreadUp(nodes, new Map([[selected, 0]]))];
  const rank = (/** @type {number} */ index) =>
    leadsTo.get(index) ?? causes.length + HEALTHS.indexOf(nodes[index].standing.health);
  /** @type {Box[]} */
  const boxes = [];
  let row = 0;

  /** @type {(index: number, parent: Box | undefined, name: string, hidden: number) => void} */
  function place(index, parent, name, hidden) {
    const part = causeOf.has(index) ? "cause" : leadsTo.has(index) ? "path" : "";
    /** @type {Box} */
    const box = {
      name,
      index,
      hidden,
      part,
      cause: leadsTo.get(index),
      parent,
      row,
      column: parent ? parent.column + 1 : 0,
    };
    boxes.push(box);
    const children = hidden ? [] : nodes[index].children.toSorted((a, b) => rank(a) - rank(b));
    if (children.length === 0) row += 1;
    for (const alike of Map.groupBy(children, rank).values()) {
      const fold = `like ${names[alike[0]]}`;
      const isOpen = alike.length <= FOLD_ABOVE || unfolded.has(fold);
      const { shown = [], rest = [] } = Object.groupBy(alike, (child, position) =>
        isOpen || position < KEPT || pinned.has(child) ? "shown" : "rest",
      );
      for (const child of shown) place(child, box, names[child], 0);
      if (rest.length > 0) place(rest[0], box, fold, rest.length);
    }
  }

  place(0, undefined, names[0], 0);
  return boxes;
}

/**
 * Gives each ancestor of a ranked node the lowest rank below it. Parents come before their children.
 * @param {TreeNode[]} nodes
 * @param {Map<number, number>} ranks
 */
function spreadUp(nodes, ranks) {
  const spread = new Map(ranks);
  for (let index = nodes.length - 1; index > 0; index--) {
    const [rank, parent] = [spread.get(index), nodes[index].parent ?? 0];
    if (rank !== undefined) spread.set(parent, Math.min(rank, spread.get(parent) ?? rank));
  }
  return spread;
}
