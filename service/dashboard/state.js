// What the pages are drawn from: one status for each model, which is kept up to date, and the address.
const statuses = new Map();

/** The one object for this model, with these fields now. Whoever holds it always reads the latest. */
export function keepStatus(now) {
  const status = statuses.get(now.name) ?? {};
  Object.keys(status).forEach((key) => delete status[key]);
  statuses.set(now.name, Object.assign(status, now));
  return status;
}

/** Calls `draw` now and, while the node is on the page, whenever `pick` gives something else. */
export function following(node, pick, draw) {
  let drawn = null;
  node.follow = () => drawn === (drawn = JSON.stringify([pick()])) || draw(node);
  node.classList.add("follows");
  node.follow();
  return node;
}

export const redraw = () => document.querySelectorAll(".follows").forEach((node) => node.follow());

/** What follows "?" in the address, as an object. */
export const addressed = () => Object.fromEntries(new URLSearchParams(location.hash.split(/\?(.*)/s)[1]));

/** Empty fields are left out. The browser's Back returns to those before. */
export function address(fields) {
  const query = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
  const hash = location.hash.split("?")[0] + (query && `?${query}`);
  if (hash !== location.hash) history.pushState(null, "", hash);
}

/** Runs `load` as an action of the panel, now and whenever the address changes. Returns what goes to another. */
export function addressing(form, load) {
  let loaded;
  const loadNow = () => ((loaded = location.hash), load(addressed()));
  following(form.node, () => [location.hash, form.isBusy()], () => loaded === location.hash || form.run(loadNow));
  return (fields) => (address(fields), loadNow());
}
