// The panel beside the graph: one resource's conditions, generations, events and YAML.

import { request } from "./api.js";
import { copyButton, fill, h, loading, notice } from "./dom.js";
import { amend, linkTo, parameter } from "./route.js";
import { age, badge, summary } from "./words.js";

export const TABS = ["conditions", "events", "yaml"];
/** @type {Record<string, string>} */
const TITLES = { conditions: "Conditions", events: "Events", yaml: "YAML" };
/** Events come without a change to their resource. */
const REFRESH_MS = 5000;
const BAD_WHEN_TRUE = ["Stalled", "Reconciling", "Failed", "ACK.Terminal", "ACK.Recoverable"];

export class Panel {
  #head = h("header");
  #body = h("div", { class: "body", role: "tabpanel", tabindex: "0" });
  element = h("aside", { class: "detail", "aria-label": "Selected resource" }, this.#head, this.#body);
  /** @type {TreeNode | undefined} */
  #node;
  /** @type {Record<string, string>} */
  #query = {};
  /** @type {Detail | Error | undefined} */
  #detail;
  #reading = new AbortController();
  #drawn = "";

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const timer = setInterval(() => document.hidden || this.#read(), REFRESH_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  /**
   * @param {TreeNode} node
   * @param {TreeNode | undefined} parent
   */
  show(node, parent) {
    const before = this.#node;
    this.#node = node;
    this.#query = node.source === "parent" && parent ? { id: parent.id, target: "yes" } : { id: node.id };
    if (before?.id !== node.id) this.#detail = undefined;
    if (before?.id !== node.id || before.version !== node.version) this.#read();
    this.#draw();
  }

  async #read() {
    this.#reading.abort();
    this.#reading = new AbortController();
    const { signal } = this.#reading;
    if (!this.#node?.source) return;
    try {
      this.#detail = await (await request("object", this.#query, signal)).json();
    } catch (error) {
      // What was read before is better than nothing, and the page says when it is not live.
      if (!signal.aborted && error instanceof Error) this.#detail ??= error;
    }
    this.#draw();
  }

  /** Leaves the reader's text selection alone while nothing changes. */
  #draw() {
    const [node, detail] = [this.#node, this.#detail];
    const tab = TABS.find((tab) => tab === parameter("tab")) ?? "conditions";
    const state = JSON.stringify([node, detail, tab]);
    if (!node || state === this.#drawn) return;
    this.#drawn = state;
    fill(this.#head, ...heading(node, node.source && !(detail instanceof Error) ? detail : undefined), tabs(tab));
    if (!node.source) fill(this.#body, notice("Nothing to show", summary(node.standing)));
    else if (!detail) fill(this.#body, loading(node.address.name));
    else if (detail instanceof Error) fill(this.#body, notice("Cannot read it", detail.message));
    else fill(this.#body, ...(tab === "yaml" ? yaml(detail) : tab === "events" ? events(detail) : conditions(detail)));
  }
}

/**
 * @param {TreeNode} node
 * @param {Detail | undefined} detail
 */
function heading({ id, address, key, parent, children, standing, marks, contradiction }, detail) {
  const seen = detail?.observedGeneration ?? null;
  const observed = seen === null ? "" : seen < 0 ? ", not observed yet" : `, observed ${seen}`;
  const facts = Object.entries({
    Namespace: address.namespace,
    "Pipeline key": key,
    Generation: detail?.generation && `${detail.generation}${observed}`,
  });
  const since = contradiction?.since;
  return [
    h("small", {}, `${address.kind} · ${address.apiVersion}`),
    h("h2", {}, address.name, badge(standing.health)),
    h("dl", {}, ...facts.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []))),
    ...marks.filter((mark) => mark !== "contradiction").map((mark) => h("p", { class: "mark" }, mark)),
    contradiction && h("p", { class: "mark" }, `It ${contradiction.message}`, since && ", for ", since && age(since)),
    parent !== null && children.length > 0 && h("a", { href: linkTo(id) }, "Open its own graph"),
  ];
}

/** @param {string} chosen */
function tabs(chosen) {
  const button = (/** @type {string} */ tab) =>
    h(
      "button",
      { type: "button", role: "tab", name: tab, "aria-selected": tab === chosen, click: () => amend({ tab }) },
      TITLES[tab],
    );
  return h("div", { role: "tablist" }, ...TABS.map(button));
}

/** @param {Detail} detail */
function conditions({ conditions, generation }) {
  if (conditions.length === 0) return [notice("No conditions", "It reports none.")];
  return conditions.map(({ type, status, reason, message, observedGeneration, lastTransitionTime }) => {
    const isGood = (status === "True") !== BAD_WHEN_TRUE.includes(type);
    const health = status === "Unknown" ? "unknown" : isGood ? "ready" : type === "Reconciling" ? "pending" : "failing";
    const isStale = Boolean(observedGeneration && generation && observedGeneration < generation);
    const about = `generation ${observedGeneration}${isStale ? `, not ${generation}` : ""}`;
    return entry(
      [h("strong", {}, type), h("span", { class: "badge", "data-health": health }, status)],
      [reason, Boolean(observedGeneration) && h(isStale ? "em" : "span", {}, about)],
      lastTransitionTime,
      message,
    );
  });
}

/** @param {Detail} detail */
function events({ events, eventsError }) {
  if (eventsError) return [notice("Cannot read its events", eventsError)];
  if (events.length === 0) return [notice("No recent events", "Kubernetes usually keeps them for an hour.")];
  return events.map(({ isWarning, reason, message, count, last }) =>
    entry(
      [h("strong", {}, reason), isWarning && h("span", { class: "badge", "data-health": "pending" }, "Warning")],
      [count > 1 && `${count} times`],
      last,
      message,
    ),
  );
}

/**
 * @param {import("./dom.js").Child[]} title
 * @param {import("./dom.js").Child[]} notes
 * @param {string | null} time
 * @param {string | undefined} message
 */
function entry(title, notes, time, message) {
  return h(
    "article",
    {},
    h("h3", {}, ...title, time && h("small", {}, age(time), " ago")),
    h("p", { class: "notes" }, ...notes.map((note) => note && h("span", {}, note))),
    message && h("p", { class: "message" }, message),
  );
}

/** @param {Detail} detail */
function yaml({ yaml }) {
  const code = h("pre");
  for (const line of yaml.split(/^/m)) {
    const [, indent = "", key = "", rest = line] = /^([ -]*)([\w./-]+)(:\s.*)$/s.exec(line) ?? [];
    code.append(indent, key && h("b", {}, key), rest);
  }
  return [copyButton(yaml), code];
}
