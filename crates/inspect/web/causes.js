// What `plumb why` would say, as cards above the graph.

import { copyButton, h } from "./dom.js";
import { age, figure, HEALTH, sign, summary } from "./words.js";

/**
 * @param {Picture} picture
 * @param {(index: number) => void} select
 */
export function causeCards({ causes, contests }, select) {
  return [...causes.map((cause, rank) => causeCard(cause, rank, select)), ...contests.map(contestCard)];
}

/**
 * Only the first is open, which leaves room for the graph.
 * @param {Cause} cause
 * @param {number} rank
 * @param {(index: number) => void} select
 */
function causeCard(cause, rank, select) {
  const { health, since, step, advice } = cause;
  const heading = h(
    "summary",
    { click: () => select(cause.nodes[0]) },
    sign(health),
    h("strong", {}, `${subject(cause.resources)} ${HEALTH[health].label.toLowerCase()}`),
    since && h("span", {}, "for ", age(since)),
    step && h("span", {}, "in step ", h("code", {}, step)),
    h("small", {}, cause.blocks ? "Root cause" : "Holds nothing back"),
  );
  return h(
    "details",
    { class: "card", "data-health": health, open: rank === 0 || undefined },
    heading,
    h("p", { class: "message" }, summary(cause)),
    h("p", { class: "advice" }, advice.text),
    advice.command && h("div", { class: "command" }, h("code", {}, advice.command), copyButton(advice.command)),
  );
}

/** @param {Contest} contest */
function contestCard({ resource, fields, writers }) {
  return h(
    "details",
    { class: "card", "data-health": "pending" },
    h("summary", {}, sign("pending"), h("strong", {}, `${resource.kind} ${resource.name} has more than one writer`)),
    h("p", { class: "message" }, fields.join(", ")),
    h("p", { class: "advice" }, `Written by ${writers.join(" and ")}. Leave each field to one of them.`),
  );
}

/** @param {Address[]} resources */
function subject(resources) {
  const { kind, name } = resources[0];
  if (resources.length === 1) return `${kind} ${name} is`;
  return `${figure(resources.length)} ${resources.every((other) => other.kind === kind) ? `${kind} ` : ""}resources are`;
}
