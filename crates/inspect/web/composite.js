// One resource and all below it: the causes, the graph, and the selected resource.

import { follow } from "./api.js";
import { causeCards } from "./causes.js";
import { Panel, TABS } from "./detail.js";
import { fill, h, loading, notice } from "./dom.js";
import { Graph } from "./graph.js";
import { namesOf } from "./layout.js";
import { amend, parameter } from "./route.js";
import { badge, figure } from "./words.js";

/**
 * @param {string} id
 * @param {string} overview The link back.
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function compositeView(id, overview, signal) {
  const [graph, panel] = [new Graph((node) => amend({ node })), new Panel(signal)];
  const [title, causes] = [h("header"), h("div", { class: "causes" })];
  const main = h("section", {}, title, causes, graph.element);
  const element = h("div", { class: "composite" }, loading(id.slice(id.lastIndexOf("/") + 1)));
  const back = () => h("a", { href: overview }, "Overview");
  /** @type {Picture | undefined} */
  let picture;
  let told = "";

  function refresh() {
    if (!picture) return;
    const { nodes } = picture;
    const named = namesOf(nodes).indexOf(parameter("node"));
    const selected = named >= 0 ? named : (picture.causes[0]?.nodes[0] ?? 0);
    graph.show(picture, selected);
    panel.show(nodes[selected], nodes[nodes[selected].parent ?? -1]);
  }

  /** @param {Update & (Picture | {nodes?: undefined})} update */
  function update(update) {
    if (!update.nodes) return;
    picture = update;
    if (!main.isConnected) {
      fill(element, main, panel.element);
      graph.element.focus();
    }
    document.title = `${update.nodes[0].address.name} · Plumbline`;
    fill(title, ...heading(update.nodes, back()));
    // Cards that the reader has opened stay open for as long as they hold.
    const telling = JSON.stringify([update.causes, update.contests]);
    const select = (/** @type {number} */ index) => amend({ node: namesOf(picture?.nodes ?? [])[index] });
    if (telling !== told) fill(causes, ...causeCards(update, select));
    told = telling;
    refresh();
  }

  /** @param {string} key */
  function press(key) {
    const tab = TABS[Number(key) - 1];
    if (tab) amend({ tab });
    else if (key === "Escape") location.hash = overview;
    else return graph.press(key);
    return true;
  }

  follow("tree", { id }, signal, { update, refused: (why) => fill(element, notice(why, back())) });
  return { element, refresh, press, focus: () => graph.element.focus() };
}

/**
 * @param {TreeNode[]} nodes
 * @param {HTMLElement} back
 */
function heading([{ address, standing }, ...below], back) {
  const ready = below.filter((node) => node.standing.health === "ready").length;
  const crumbs = [address.namespace, address.kind].map((crumb) => crumb && h("span", {}, crumb));
  return [
    h("nav", { "aria-label": "Breadcrumbs" }, back, ...crumbs),
    h("h1", {}, address.name, badge(standing.health)),
    below.length > 0 && h("p", {}, `${figure(ready)} of ${figure(below.length)} below it Ready`),
  ];
}
