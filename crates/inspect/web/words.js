// How healths, names and times are put.

import { h, svg } from "./dom.js";

/**
 * Worst first. Each has a stroke of its own, in a square of 20, so that colour is never the only clue.
 * @type {Record<Health, {label: string, stroke: string}>}
 */
export const HEALTH = {
  stalled: { label: "Stalled", stroke: "M7 7h6v6H7zM9 9h2v2H9z" },
  failing: { label: "Failing", stroke: "M10 5.5v5M10 14.2v.1" },
  missing: { label: "Missing", stroke: "M6 10h8" },
  paused: { label: "Paused", stroke: "M8 6.5v7M12 6.5v7" },
  deleting: { label: "Deleting", stroke: "M7 7l6 6M13 7l-6 6" },
  pending: { label: "Pending", stroke: "M10 5.5V10l3 2" },
  unknown: { label: "Unreadable", stroke: "M7.5 7.5a2.5 2.2 0 1 1 2.5 2.5v1M10 14.5v.1" },
  ready: { label: "Ready", stroke: "M6.2 10.4l2.6 2.6 5-5.6" },
};

export const HEALTHS = /** @type {Health[]} */ (Object.keys(HEALTH));

/** @param {Health} health */
export function sign(health) {
  const { label, stroke } = HEALTH[health];
  const drawing = svg("svg", { viewBox: "0 0 20 20" }, svg("path", { d: stroke }));
  return h("span", { class: "sign", "data-health": health, role: "img", "aria-label": label, title: label }, drawing);
}

/** @param {Health} health */
export function badge(health) {
  return h("span", { class: "badge", "data-health": health }, HEALTH[health].label);
}

/** @param {Statement} statement */
export function summary({ reason, message }) {
  return [reason, message].filter(Boolean).join(": ");
}

/** @param {number} number */
export function figure(number) {
  return number.toLocaleString("en");
}

/**
 * How long ago something was. It stays current by itself.
 * @param {string} since
 */
export function age(since) {
  return h("time", { datetime: since, title: since }, elapsed(since));
}

/** @param {string} since */
function elapsed(since) {
  const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(since)) / 1000));
  if (Number.isNaN(seconds)) return "?";
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)}m`;
  return seconds < 48 * 3600 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86400)}d`;
}

setInterval(() => {
  for (const time of document.querySelectorAll("time")) {
    const now = elapsed(time.dateTime);
    if (time.textContent !== now) time.textContent = now;
  }
}, 1000);
