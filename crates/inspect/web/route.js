// All that is on show is in the address: `#/?FILTERS` for the overview, `#/Kind.group/namespace/name?...` for a graph.

export function route() {
  const [path = "", query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/);
  return { id: decoded(path), parameters: new URLSearchParams(query) };
}

/** @param {string} name */
export function parameter(name) {
  return route().parameters.get(name) ?? "";
}

/** @param {string} id */
export function linkTo(id) {
  return `#/${encodeURIComponent(id).replaceAll("%2F", "/")}`;
}

/**
 * Changes parameters without a step in the history. An empty value removes one.
 * @param {Record<string, string>} changes
 */
export function amend(changes) {
  const { id, parameters } = route();
  for (const [name, value] of Object.entries(changes)) {
    if (value) parameters.set(name, value);
    else parameters.delete(name);
  }
  const query = parameters.toString().replaceAll("%2F", "/");
  history.replaceState(null, "", linkTo(id) + (query && `?${query}`));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @param {string} path */
function decoded(path) {
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}
