// Adding samples. What is dropped is first shown as a plan, and is sent only once the user has seen that.

import { panel } from "./action.js";
import { card, field, fill, h, listing, tick } from "./dom.js";
import { dropZone, IMAGE } from "./drop.js";
import { namesCard } from "./names.js";
import { address, addressed, following, redraw } from "./state.js";
import { taskOf } from "./tasks.js";
import { imagePlan, unlabelledPlan } from "./teach-images.js";
import { typedSample } from "./teach-one.js";
import { tablePlan } from "./teach-table.js";
import { count, counted, few, pairs, parsePairs } from "./text.js";
import { isUploading, unfinishedBatch } from "./upload.js";

const TABLE = /\.(csv|tsv|txt|xls[xmb]?|ods|numbers|parquet|pq|jsonl?|ndjson)(\.gz)?$/i;
const FILED_TEXT = /\/.*\.txt$/i; // One outside any folder is a table.
const HIDDEN = /(^|\/)(\.|__MACOSX(\/|$)|Thumbs\.db$|desktop\.ini$)/;

export function teach(status) {
  const form = panel(), metadata = h("input", { placeholder: "batch=7, camera=left", value: pairs(unfinishedBatch(status.name)) });
  const [plan, leftOut, working, learnt] = ["div", "div", "small", "small"].map((each) => h(each));
  const what = { image: status.task === "inspection" ? "photos of good parts, or the folders good and defect," : "images or class folders", features: "a table (CSV, Excel, Parquet or JSON)", text: "a table, or class folders of .txt files," }[status.input] ?? "images, class folders or a table";
  let tables = []; // that wait for their turn

  // What a plan needs of this page.
  const desk = {
    status,
    isUnlabelled: () => Boolean(addressed().unlabelled),
    progress: (text) => fill(working, text),
    metadata() {
      if (isUploading()) throw new Error("Another upload is under way. Send this one when that has ended.");
      return parsePairs(metadata.value);
    },
    done() {
      fill(plan);
      if (tables.length) form.run(nextTable);
    },
  };

  async function show(making) {
    fill(plan, await Promise.resolve(making).finally(() => fill(working)));
    plan.scrollIntoView({ block: "nearest" });
  }

  async function nextTable() {
    try {
      await show(tablePlan(desk, tables.shift().file));
    } catch (error) {
      if (tables.length) error.message += ` Not read either: ${few(tables.splice(0).map(({ path }) => path))}.`;
      throw error;
    }
  }

  function take(files) {
    const those = (kind) => files.filter(({ path }) => kind.test(path) && !HIDDEN.test(path));
    const pictures = ["features", "text"].includes(status.input) ? [] : those(IMAGE);
    const isText = !pictures.length && !["features", "image"].includes(status.input), images = isText ? those(FILED_TEXT) : pictures;
    tables = status.input === "image" || images.length ? [] : those(TABLE);
    const used = new Set([...images, ...tables]), others = files.filter((each) => !used.has(each)).map(({ path }) => path);
    fill(plan);
    fill(leftOut, used.size > 0 && listing(`Left out, since they are hidden or of another kind: ${count(others.length)}`, others));
    if (!used.size) throw new Error(`This model cannot learn ${few(others)}. Give it ${what}.`);
    return images.length ? show((desk.isUnlabelled() ? unlabelledPlan : imagePlan)(desk, images, isText ? "text" : "image")) : nextTable();
  }

  const update = () => fill(learnt, `${counted(status.samples_learned, "sample")} learnt, ${count(status.lag)} to go${status.waiting ? `, ${count(status.waiting)} waiting for a label` : ""}.`);
  const onchange = ({ target }) => (address({ unlabelled: target.checked && "yes" }), redraw());
  const others = following(h("div.stack"), () => status.input, (node) => fill(node, ["text", "mixed"].includes(status.input) && typedSample(desk),
    ["text", "image"].includes(status.input) && taskOf(status) === "classification" && namesCard(status)));

  form.fill(
    h("div.columns", dropZone(form, `Drop ${what} here, or click to pick files`, take, { multiple: true, "aria-label": "Files" }),
      status.input !== "features" && dropZone(form, "Pick a folder of class folders", take, { webkitdirectory: true, "aria-label": "Folder" })),
    status.task !== "inspection" && following(tick("These have no labels. Let them wait for one.", { onchange }), desk.isUnlabelled, (node) => ((node.control.checked = desk.isUnlabelled()), fill(plan))),
    h("div.narrow", field("Metadata, to find or undo this batch later", metadata)));
  return { node: h("div.stack", card("Add samples", learnt, h("div.stack", form.node, working, leftOut)), plan, others), update };
}
