// Shows the view that the address names, and hands it the keys.

import { compositeView } from "./composite.js";
import { byId, fill } from "./dom.js";
import { fleetView } from "./fleet.js";
import { route } from "./route.js";

/** @type {Record<string, string>} */
const VI_KEYS = { h: "ArrowLeft", j: "ArrowDown", k: "ArrowUp", l: "ArrowRight" };
const KEYS_WHILE_TYPING = ["ArrowDown", "ArrowUp", "Enter", "Escape"];

/** @type {{id: string, view: View, life: AbortController} | undefined} */
let current;
/** The overview as it was left, with its filters. */
let overview = "#/";

function navigate() {
  const { id } = route();
  if (!id) overview = location.hash || "#/";
  if (current?.id === id) return current.view.refresh();
  current?.life.abort();
  const life = new AbortController();
  current = { id, life, view: id ? compositeView(id, overview, life.signal) : fleetView(life.signal) };
  fill(byId("view"), current.view.element);
  current.view.refresh();
  current.view.focus();
}

function toggleTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

/** @param {KeyboardEvent} event */
function press(event) {
  const { key, target } = event;
  const isIn = (/** @type {string} */ selector) => target instanceof Element && target.closest(selector);
  const isForBrowser =
    event.ctrlKey || event.metaKey || event.altKey || isIn("select") || (key === "Enter" && isIn("a, button"));
  if (isForBrowser || (isIn("input[type=search]") && !KEYS_WHILE_TYPING.includes(key))) return;
  if ((key === "Escape" && byId("keys").matches(":popover-open")) || (key.startsWith("Arrow") && isIn(".detail")))
    return;
  if (key === "t") toggleTheme();
  else if (key === "?") byId("keys").togglePopover();
  else if (current?.view.press(VI_KEYS[key] ?? key)) event.preventDefault();
}

const theme = localStorage.getItem("theme");
if (theme) document.documentElement.dataset.theme = theme;
byId("theme").addEventListener("click", toggleTheme);
addEventListener("keydown", press);
addEventListener("hashchange", navigate);
navigate();
