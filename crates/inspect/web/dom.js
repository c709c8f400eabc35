// Building elements. Strings only ever become text nodes and attribute values, never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined | (() => void)>} attributes Functions listen for the named event.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {Element[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Replaces an element's children. A control that is replaced passes the focus to its successor of the same name.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("name");
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  const successor = focused && element.querySelector(`[name="${CSS.escape(focused)}"]`);
  if (successor instanceof HTMLElement) successor.focus();
}

/** @param {string} id An element of index.html. */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Fills a view that has nothing else to show.
 * @param {string} title
 * @param {Child[]} explanation
 */
export function notice(title, ...explanation) {
  return h("div", { class: "notice" }, h("h2", {}, title), h("p", {}, ...explanation));
}

/** @param {string} what */
export function loading(what) {
  return h("div", { class: "notice loading" }, h("p", {}, `Reading ${what}…`));
}

/** @param {string} text */
export function copyButton(text) {
  const button = h("button", { type: "button", class: "copy" }, "Copy");
  button.addEventListener("click", async () => {
    button.textContent = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "Not allowed",
    );
    setTimeout(() => fill(button, "Copy"), 1500);
  });
  return button;
}
