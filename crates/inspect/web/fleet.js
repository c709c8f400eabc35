// The overview: everything by kind and health, worst first.

import { follow } from "./api.js";
import { fill, h, loading, notice } from "./dom.js";
import { List } from "./list.js";
import { amend, parameter, route } from "./route.js";
import { figure, HEALTH, HEALTHS, sign } from "./words.js";

const NO_FILTERS = { q: "", health: "", kind: "", namespace: "" };
/** @type {Record<string, number>} */
const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: Infinity, Home: -Infinity };

/**
 * It outlives the view, so that coming back shows something at once.
 * @type {{rows: Row[], last?: FleetUpdate}}
 */
const fleet = { rows: [] };

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function fleetView(signal) {
  const list = new List(signal);
  const search = h("input", {
    type: "search",
    placeholder: "Search names and messages (press /)",
    "aria-label": "Search",
  });
  const namespaces = h("select", { "aria-label": "Namespace" });
  const nested = h("input", { type: "checkbox" });
  search.addEventListener("input", () => amend({ q: search.value }));
  namespaces.addEventListener("change", () => amend({ namespace: namespaces.value }));
  nested.addEventListener("change", () => amend({ nested: nested.checked ? "yes" : "" }));
  const [kinds, headline, healths] = [h("nav", { "aria-label": "Kinds" }), h("h1"), h("div", { class: "healths" })];
  const [problems, blank] = [h("div", { class: "problems" }), h("div", { class: "blank" })];
  const tools = h("div", { class: "tools" }, search, namespaces, h("label", {}, nested, "Include nested"));
  const titles = ["", "Name", "Kind", "Namespace", "Status", "For"].map((title) => h("span", {}, title));
  const table = h("div", { class: "table" }, h("div", { class: "row titles" }, ...titles), blank, list.element);

  function refresh() {
    document.title = "Plumbline";
    if (search.value !== parameter("q")) search.value = parameter("q");
    nested.checked = parameter("nested") !== "";
    const all = fleet.rows.filter((row) => nested.checked || !row.isNested);
    const shown = matching(all);
    fill(headline, verdict(all));
    fill(kinds, ...kindButtons(all));
    fill(healths, ...healthButtons(matching(all, "health")));
    fill(problems, ...(fleet.last?.problems ?? []).map((problem) => h("p", {}, `Left out: ${problem}`)));
    fill(blank, shown.length === 0 && emptiness(all));
    offerNamespaces(namespaces, all);
    list.show(shown);
  }

  /** @param {string} key */
  function press(key) {
    const step = STEPS[key];
    if (step) list.move(step);
    else if (key === "/") search.focus();
    else if (key === "Enter") list.open();
    else if (key === "Escape") amend(NO_FILTERS);
    else return false;
    return true;
  }

  listen(signal, refresh, (why) => fill(problems, h("p", {}, why)));
  const element = h("div", { class: "fleet" }, kinds, h("section", {}, headline, healths, tools, problems, table));
  return { element, refresh, press, focus: () => list.element.focus() };
}

/**
 * @param {AbortSignal} signal
 * @param {() => void} changed
 * @param {(why: string) => void} refused
 */
function listen(signal, changed, refused) {
  /** @type {Map<string, Row>} */
  const rows = new Map();
  let wasComplete = false;
  /** @type {(update: FleetUpdate, isFirst: boolean) => void} */
  const update = (update, isFirst) => {
    if (isFirst) rows.clear();
    for (const [id, row] of Object.entries(update.rows)) {
      if (row) rows.set(id, row);
      else rows.delete(id);
    }
    // After a reconnection the old rows stay until the new ones are all there.
    wasComplete = (wasComplete && !isFirst) || (update.isComplete && !update.unreachable);
    if (!wasComplete && fleet.last?.isComplete) return;
    fleet.last = update;
    fleet.rows = [...rows.values()].sort(worstFirst);
    changed();
  };
  follow("fleet", {}, signal, { update, refused });
}

/** @type {(a: Row, b: Row) => number} */
const worstFirst = (a, b) => HEALTHS.indexOf(a.health) - HEALTHS.indexOf(b.health) || (a.id < b.id ? -1 : 1);

/** @param {Row} row */
function kindOf(row) {
  return row.id.slice(0, row.id.indexOf("/"));
}

/**
 * @param {Row[]} rows
 * @param {string} [ignored] A filter to leave out.
 */
function matching(rows, ignored = "") {
  const { parameters } = route();
  parameters.delete(ignored);
  const [health, kind, namespace] = ["health", "kind", "namespace"].map((name) => parameters.get(name));
  const words = (parameters.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  return rows.filter(
    (row) =>
      (!health || row.health === health) &&
      (!kind || kindOf(row) === kind) &&
      (!namespace || row.namespace === namespace) &&
      words.every((word) => `${row.id} ${row.summary}`.toLowerCase().includes(word)),
  );
}

/** @param {Row[]} rows */
function verdict(rows) {
  const unwell = rows.filter((row) => row.health !== "ready").length;
  if (rows.length === 0 || !fleet.last?.isComplete) return "Overview";
  if (unwell === 0) return rows.length === 1 ? "The only resource is Ready" : `All ${figure(rows.length)} are Ready`;
  return `${figure(unwell)} of ${figure(rows.length)} ${unwell === 1 ? "needs" : "need"} attention`;
}

/** @param {Row[]} rows */
function tally(rows) {
  const counts = HEALTHS.map((health) => ({ health, count: rows.filter((row) => row.health === health).length }));
  return counts.filter(({ count }) => count > 0);
}

/**
 * @param {string} filter
 * @param {string} value
 * @param {import("./dom.js").Child[]} children
 */
function toggle(filter, value, ...children) {
  const isOn = parameter(filter) === value;
  const click = () => amend({ [filter]: isOn ? "" : value });
  return h("button", { type: "button", name: `${filter}:${value}`, "aria-pressed": isOn, click }, ...children);
}

/** @param {Row[]} rows */
function healthButtons(rows) {
  const counts = tally(rows);
  const chosen = HEALTHS.find((health) => health === parameter("health"));
  if (chosen && !counts.some(({ health }) => health === chosen)) counts.unshift({ health: chosen, count: 0 });
  return counts.map(({ health, count }) =>
    toggle("health", health, sign(health), h("strong", {}, figure(count)), HEALTH[health].label),
  );
}

/** @param {Row[]} rows */
function kindButtons(rows) {
  const kinds = [...Map.groupBy(rows, kindOf)].sort(([a], [b]) => (a < b ? -1 : 1));
  return [/** @type {const} */ (["", rows]), ...kinds].map(([qualified, members]) => {
    const [kind, group] = qualified.split(/\.(.*)/);
    const slices = tally(members).map(({ health, count }) => {
      const slice = h("i", { "data-health": health, title: `${figure(count)} ${HEALTH[health].label}` });
      slice.style.flexGrow = String(count);
      return slice;
    });
    const labels = [h("strong", {}, kind || "All kinds"), h("span", {}, figure(members.length))];
    return toggle("kind", qualified, ...labels, group && h("small", {}, group), h("span", { class: "bar" }, ...slices));
  });
}

/**
 * Replacing the options would close the menu under the reader's hand, so that is done only if they differ.
 * @param {HTMLSelectElement} select
 * @param {Row[]} rows
 */
function offerNamespaces(select, rows) {
  const chosen = fleet.last?.namespace ?? parameter("namespace");
  const names = [...new Set(["", chosen, ...rows.map((row) => row.namespace ?? "")])].sort();
  if (String(names) !== String([...select.options].map((option) => option.value)) || select.length === 0) {
    fill(select, ...names.map((value) => h("option", { value }, value || "All namespaces")));
  }
  select.value = chosen;
  select.disabled = Boolean(fleet.last?.namespace);
}

/** @param {Row[]} all */
function emptiness(all) {
  if (!fleet.last?.isComplete) return loading("the cluster");
  if (all.length > 0) {
    const reset = h("button", { type: "button", name: "reset", click: () => amend(NO_FILTERS) }, "Clear the filters");
    return notice("Nothing matches", reset);
  }
  if (fleet.last.problems.length > 0) {
    return notice(
      "Nothing that you may see",
      "With rights to one namespace only, run ",
      h("code", {}, "plumb ui -n NAME"),
    );
  }
  const place = fleet.last.namespace ? `the namespace ${fleet.last.namespace}` : "this cluster";
  return notice(`Nothing in ${place} yet`, "Claims, composites, Objects and ACK resources appear as they are created.");
}
