// Building blocks. Text only ever becomes a text node, so nothing that a user wrote can become markup.

const SVG_TAGS = new Set(["svg", "line", "polyline", "polygon", "text", "circle", "title"]);

/** h("button.primary", {onclick}, "Save") */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  if (classes.includes("scroll")) node.tabIndex = 0; // so that the keyboard can scroll it
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

const FOCUSABLE = "a, button, input, select, textarea, summary, .scroll";

/** As `fill`, for the same thing drawn anew: what was scrolled stays so, and the focus keeps its place. */
export function refill(node, ...children) {
  const all = (selector) => [...node.querySelectorAll(selector)], focused = document.activeElement;
  const places = all(".scroll").map((each) => [each.scrollLeft, each.scrollTop]), at = all(FOCUSABLE).indexOf(focused), nBefore = all(FOCUSABLE).length;
  fill(node, children);
  all(".scroll").forEach((each, i) => places[i]?.some(Boolean) && each.scrollTo(...places[i]));
  if (at >= 0) (focused.isConnected ? focused : all(FOCUSABLE).length === nBefore ? all(FOCUSABLE)[at] : null)?.focus({ preventScroll: true });
  return node;
}

/** For good news only, since it goes away. Errors stay beside their form: see action.js. */
export function toast(text) {
  const toasts = document.getElementById("toasts");
  if (toasts.lastChild?.textContent === text) return;
  if (toasts.children.length > 2) toasts.firstChild.remove();
  const node = toasts.appendChild(h("div", text));
  setTimeout(() => node.remove(), 3000);
}

/** A name of any length, whole. It breaks where its words do, also if underscores or slashes part them. */
export const wrap = (text) => h("span.wrap", String(text).split(/(?<=[_/])(?=[^_/])/).map((part, i) => [i > 0 && h("wbr"), part]));
export const field = (name, input) => h("label", h("span", name), input);
export const tick = (text, attributes) => h("label.tick", h("input", { type: "checkbox", ...attributes }), text);
export const empty = (text) => h("p.empty", text);
export const caution = (...text) => h("div.notice.caution", text);
export const card = (title, note, ...body) => h("section.card", h("h2", title, note && h("small", note)), body);
export const button = (text, onclick, kind = "") => h(`button${kind}`, { type: "button", onclick }, text);
export const options = (values, chosen) => values.map((value) => h("option", { value, selected: value === chosen }, value));

export function table(columns, rows) {
  const head = h("thead", h("tr", columns.map((name) => h("th", name))));
  return h("div.scroll", h("table", head, h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h("td", cell)))))));
}

/** A sample's features, which are an object or a list. */
export const featureTable = (features) => table(["Feature", "Value"], Object.entries(features ?? {}).map(([name, value]) => [wrap(name), wrap(value ?? "–")]));

export const passage = (text) => h(text.length > LONG_TEXT || text.split("\n").length > MAX_OPEN ? "p.passage.scroll" : "p.passage", { dir: "auto" }, text);

const MAX_LISTED = 500, MAX_OPEN = 5, LONG_TEXT = 400;

/** Lines under a heading, folded away if they are many. */
export function listing(heading, lines) {
  const more = lines.length > MAX_LISTED && h("li", `and ${lines.length - MAX_LISTED} more`);
  const list = h("ul.scroll", lines.slice(0, MAX_LISTED).map((line) => h("li", line)), more);
  return lines.length > 0 && h("details", { open: lines.length <= MAX_OPEN }, h("summary", heading), list);
}
