// Figures, times and metadata as people read and write them.

export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
export const inPercent = (share) => +(100 * share).toFixed(2);
export const count = (n) => n.toLocaleString("en-US");
export const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const ranked = (probabilities) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
export const few = (names, most = 8) => names.slice(0, most).join(", ") + (names.length > most ? ` and ${count(names.length - most)} more` : "");

/** A value for a field. Where a comma is the decimal mark, 1.234 would be read as over a thousand, but 1.2340 never is. */
export const asTyped = (value) => (typeof value === "number" && /^-?[1-9]\d{0,2}\.\d{3}$/.test(value) ? `${value}0` : value);

export function when(seconds) {
  return seconds ? new Date(seconds * 1000).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }) : "–";
}

export function pairs(object) {
  return Object.entries(object).map(([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`).join(", ");
}

/** "batch=7, camera=left" as an object. */
export function parsePairs(text) {
  const parts = text.split(",").filter((part) => part.trim());
  if (parts.some((part) => !part.includes("="))) throw new Error("Write metadata as KEY=VALUE, with commas between.");
  return Object.fromEntries(parts.map((part) => part.split(/=(.*)/s, 2).map((side) => side.trim())));
}

/** Left, top, right and bottom. `what` begins the error. */
export function parseBox(text, what) {
  const box = text.trim().split(/[\s,]+/).map(Number), [left, top, right, bottom] = box;
  if (box.length === 4 && 0 <= left && left < right && right <= 1 && 0 <= top && top < bottom && bottom <= 1) return box;
  throw new Error(`${what} is four numbers from 0 to 1: left, top, right and bottom. For the middle half, write 0.25, 0, 0.75, 1.`);
}

/** A sample's values by column. Columns without names are numbered from 1. */
export const cellsOf = ({ features }) => (Array.isArray(features) ? Object.fromEntries(features.map((cell, i) => [i + 1, cell])) : (features ?? {}));
export const cellText = (cell) => (typeof cell === "number" && !Number.isInteger(cell) ? String(+cell.toPrecision(10)) : String(cell ?? "–"));

/** What a person knows a sample by: its place in a file, or else its id. */
export const nameOf = ({ id, metadata: { file, file_line: line } }) => (typeof file !== "string" ? id : line ? `${file}, line ${line}` : file);

export function otherMetadata({ metadata }) {
  const { file, file_line, ...others } = metadata;
  return pairs(typeof file === "string" ? others : metadata);
}

/** A message of the service's, less what is meant for programs and for the command: places in a request, and flags. */
export function plain(message) {
  const [first, ...others] = message.replace(/^samples\[\d+\]: /, "").split(/(?<=\.) (?=[A-Z-])/);
  return [first, ...others.filter((sentence) => !/(^| )--[a-z]|`columns`/.test(sentence))].join(" ");
}
