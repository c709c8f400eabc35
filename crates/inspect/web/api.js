// Talking to `plumb ui`, and telling the reader when what is on show may be old.

import { byId } from "./dom.js";

const TOKEN = new URLSearchParams(location.search).get("token") ?? "";
const RETRY_MS = 1500;

/** The server answered, and said no. */
class Refusal extends Error {}

/**
 * @param {string} path
 * @param {Record<string, string>} parameters
 * @param {AbortSignal} signal
 */
export async function request(path, parameters, signal) {
  const response = await fetch(`/api/${path}?${new URLSearchParams({ ...parameters, token: TOKEN })}`, { signal });
  if (response.status === 401) throw new Refusal("plumb has restarted. Open the address that it printed.");
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

/**
 * @template T
 * @typedef {object} Listener
 * @property {(update: T, isFirst: boolean) => void} update
 * @property {(why: string) => void} refused
 */

/**
 * Follows a stream until the signal is aborted, reconnecting as often as it takes.
 * A browser allows a host six connections, so a hidden tab gives its own back.
 * @template {Update} T
 * @param {string} path
 * @param {Record<string, string>} parameters
 * @param {AbortSignal} signal
 * @param {Listener<T>} listener
 */
export async function follow(path, parameters, signal, listener) {
  showLink("connecting", "Connecting");
  while (!signal.aborted) {
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    const toggled = new Promise((done) => document.addEventListener("visibilitychange", done, { signal: either }));
    toggled.then(() => attempt.abort());
    try {
      await (document.hidden ? toggled : listen(await request(path, parameters, either), listener));
    } catch (error) {
      if (either.aborted) continue;
      if (error instanceof Refusal) {
        listener.refused(error.message);
        showLink("down", "Not live");
      } else {
        showLink("down", "Disconnected", "plumb does not answer. Is it still running?");
      }
      await new Promise((done) => setTimeout(done, RETRY_MS));
    } finally {
      attempt.abort();
    }
  }
}

/**
 * @template {Update} T
 * @param {Response} response
 * @param {Listener<T>} listener
 */
async function listen(response, listener) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let [pending, isFirst] = ["", true];
  for (;;) {
    const chunk = await reader?.read();
    if (!chunk || chunk.done) throw new Error("the stream ended");
    const lines = (pending + chunk.value).split("\n");
    pending = lines.pop() ?? "";
    for (const line of lines) {
      const update = /** @type {T} */ (JSON.parse(line));
      byId("cluster").textContent = update.cluster;
      if (update.unreachable) showLink("down", "Disconnected", `The cluster cannot be read: ${update.unreachable}.`);
      else showLink("live", "Live");
      listener.update(update, isFirst);
      isFirst = false;
    }
  }
}

/**
 * @param {"connecting" | "live" | "down"} state
 * @param {string} label
 * @param {string} [outage]
 */
function showLink(state, label, outage) {
  const [link, banner] = [byId("link"), byId("outage")];
  link.dataset.state = state;
  banner.hidden = !outage;
  // A screen reader would announce even an equal text again.
  const warning = outage ? `${outage} What you see may be out of date. Reconnecting…` : "";
  if (link.textContent !== label) link.textContent = label;
  if (banner.textContent !== warning) banner.textContent = warning;
}
