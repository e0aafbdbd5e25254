// Building blocks. Text only ever becomes a text node, so nothing that a user wrote can become markup.

const SVG_TAGS = new Set(["svg", "line", "polyline", "polygon", "text", "circle"]);

/** h("button.primary", {onclick}, "Save") */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), reporting(value));
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export function toast(text, isError = false) {
  const toasts = document.getElementById("toasts");
  if (toasts.lastChild?.textContent === text) return;
  if (toasts.children.length > 2) toasts.firstChild.remove();
  const node = toasts.appendChild(h(isError ? "div.error" : "div", text));
  setTimeout(() => node.remove(), isError ? 9000 : 3000);
}

export function reporting(work) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    try {
      await work(event);
    } catch (error) {
      toast(error.message, true);
    }
  };
}

/** Resolves to the input's value (true if there is no input), or to null if it is cancelled. */
export function ask(question, action, input = null) {
  return new Promise((resolve) => {
    const end = (value) => (dialog.remove(), resolve(value));
    const buttons = [h("button.primary", action), h("button", { type: "button", onclick: () => end(null) }, "Cancel")];
    const form = h("form.stack", { onsubmit: () => end(input ? input.value : true) }, h("label", question, input), h("div.row", buttons));
    const dialog = document.body.appendChild(h("dialog", { onclose: () => end(null) }, form));
    dialog.showModal();
  });
}

export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
export const count = (n) => n.toLocaleString("en-US");
export const when = (seconds) => (seconds ? new Date(seconds * 1000).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }) : "–");
export const ranked = (probabilities) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
export const clip = (text) => h("span.clip", { title: text }, text);
export const field = (name, input) => h("label", h("span.clip", name), input);
export const empty = (text) => h("p.empty", text);
export const card = (title, note, ...body) => h("section.card", h("h2", title, note && h("small", note)), body);
export const button = (text, onclick, kind = "") => h(`button${kind}`, { type: "button", onclick }, text);
export const classList = (classes) => h("datalist", { id: "classes" }, classes.map((label) => h("option", { value: label })));
export const pairs = (object) => Object.entries(object).map(([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`).join(", ");

export function table(columns, rows) {
  const head = h("thead", h("tr", columns.map((name) => h("th", name))));
  return h("div.scroll", h("table", head, h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h("td", cell)))))));
}

/** "batch=7, camera=left" as an object. */
export function parsePairs(text) {
  const parts = text.split(",").filter((part) => part.trim());
  if (parts.some((part) => !part.includes("="))) throw new Error("Write metadata as KEY=VALUE, with commas between.");
  return Object.fromEntries(parts.map((part) => part.split(/=(.*)/s, 2).map((side) => side.trim())));
}

async function filesUnder(entry) {
  if (entry.isFile) return [{ file: await new Promise((...ends) => entry.file(...ends)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader(), found = [];
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    found.push(...(await Promise.all(some.map(filesUnder))).flat());
  }
  return found;
}

/** Calls `take` with [{file, path}], for files or folders that are dropped or picked. */
export function dropZone(text, take, attributes = {}) {
  const listed = (files) => [...files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));
  const picked = ({ target }) => {
    const files = listed(target.files);
    target.value = "";
    return files.length && take(files);
  };
  const dropped = async (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    const files = entries.length ? (await Promise.all(entries.map(filesUnder))).flat() : listed(event.dataTransfer.files);
    return files.length && take(files);
  };
  const ondragover = (event) => (event.preventDefault(), zone.classList.add("over"));
  const zone = h("label.drop", { ondragover, ondragleave: () => zone.classList.remove("over"), ondrop: dropped }, text,
    h("input", { type: "file", onchange: picked, ...attributes }));
  return zone;
}
