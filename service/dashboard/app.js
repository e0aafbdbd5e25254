// The frame: the list of models, the key, the tabs, and the clock that keeps the open page live.
//
// A page is a function of the model's status, which stays current: see state.js. It returns {node}, and may add
// `update(status, live)`, which is called every second and after each action, `key(event)`, and `leave()`.

import { readLive } from "./api.js";
import { ask } from "./dialog.js";
import { wrap, empty, fill, h, refill } from "./dom.js";
import { groups } from "./groups.js";
import { currentKey, learnKey, secret, unlessMay, useSecret } from "./key.js";
import { newModel } from "./new-model.js";
import { overview } from "./overview.js";
import { predict } from "./predict.js";
import { review } from "./review.js";
import { samples } from "./samples.js";
import { forgetDrawing, hasUnsavedMask, segment } from "./segment.js";
import { keyInUse, signIn } from "./sign-in.js";
import { keepStatus, redraw } from "./state.js";
import { suspects } from "./suspects.js";
import { teach } from "./teach.js";
import { capital, count, counted } from "./text.js";
import { PHASES, tuning } from "./tuning.js";
import { closeUploadBanner, isUploading, stopUpload, uploadBanner } from "./upload.js";

// `needs` is a scope, and what cannot be done without it. `detail` is what the page reads beside the status.
const TABS = {
  overview: { open: overview, detail: "quality" },
  teach: { open: teach, needs: ["push", "add samples"] },
  predict: { open: predict, needs: ["predict", "predict"] },
  review: { open: review, needs: ["review", "see the review queue"] },
  groups: { open: groups, needs: ["review", "see what waits for a label"], hiddenFor: ["inspection"] },
  samples: { open: samples, needs: ["review", "see samples"] },
  suspects: { open: suspects, needs: ["review", "see suspect labels"] },
  tuning: { open: tuning, detail: "tuning", hiddenFor: ["inspection"] },
};
const TOOLS = {
  new: { open: newModel, needs: ["admin", "create models"] },
  segment: { open: segment, needs: ["predict", "segment images"] },
};
const TICK_MS = 1000;
const main = document.querySelector("main"), trouble = h("p.notice", { role: "alert", hidden: true });
let page = null, shown = null, drawnAt = null, listed = "", timer = null, round = 0;

function route() {
  const [first, name, tab] = location.hash.split("?")[0].split("/").slice(1);
  if (first === "models" && name) return { name, tab: Object.hasOwn(TABS, tab) ? tab : "overview" };
  return { tool: Object.hasOwn(TOOLS, first) ? first : null };
}

function drawSide(key, models, current) {
  const state = JSON.stringify([key, models, current]);
  if (state === listed) return;
  listed = state;
  fill(document.getElementById("key"), key && keyInUse(key, signOut));
  refill(document.getElementById("models"), models.map(({ name, samples_learned }) =>
    h("a.side", { href: `#/models/${name}`, "aria-current": name === current && "page" }, wrap(name), h("small", count(samples_learned)))));
}

function openIfAllowed({ open, needs }, status) {
  const refusal = needs && unlessMay(...needs);
  return refusal ? { node: refusal } : open(status);
}

function openModel(status, tab) {
  const link = (each) => h("a", { href: `#/models/${status.name}/${each}`, "aria-current": each === tab && "page" }, capital(each));
  const about = h("span.soft"), phase = h("span.chip.warn"), error = h("p.notice"), inner = openIfAllowed(TABS[tab], status);
  const node = [h("div.heading", h("h1", status.name), about, phase), h("nav.tabs", { "aria-label": "Pages" }, Object.keys(TABS).filter((each) => !TABS[each].hiddenFor?.includes(status.task)).map(link)), error, inner.node];
  function update(now, live) {
    const columns = now.n_features && counted(now.n_features, "feature");
    const inputs = { image: `images through ${now.backbone}`, text: `text through ${now.backbone}`, mixed: [...now.parts, columns].filter(Boolean).join(", "), features: columns };
    const answers = { regression: "a number", inspection: "good or defect", multilabel: counted(now.classes.length, "label") }[now.task] ?? counted(now.classes.length, "class", "classes");
    about.textContent = `${inputs[now.input] || "no samples yet"} · ${answers} · generation ${now.generation}`;
    [phase.hidden, phase.textContent] = [now.tuning_state === "idle", PHASES[now.tuning_state]];
    [error.hidden, error.textContent] = [!now.error, `Not learning: ${now.error}`];
    inner.update?.(now, live);
  }
  return { ...inner, node, update };
}

/** Opens the page unless it is open, so that what was typed into it stays. */
function show(which, open) {
  if (shown === which) return;
  page?.leave?.();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  [page, shown] = [open(), which];
  fill(main, trouble, currentKey() && uploadBanner, page.node);
}

function showSignIn(why) {
  useSecret(null);
  drawSide(null, []);
  [document.title, trouble.hidden] = ["liveforest", true];
  show("sign in", () => signIn(why));
}

async function signOut() {
  const losses = [isUploading() && "An upload is under way. Signing out stops it.", hasUnsavedMask() && "A mask is not saved. Signing out drops it."].filter(Boolean);
  if (losses.length && !(await ask(losses.map((text) => h("p", text)), { "Sign out": stopUpload }))) return;
  await page?.leave?.();
  forgetDrawing();
  fill(document.getElementById("toasts"));
  history.replaceState(null, "", location.hash.split("?")[0]);
  closeUploadBanner();
  sessionStorage.clear();
  round++; // A reply that is on its way must not bring the page back.
  showSignIn(null);
}

function draw(live, { name, tab, tool }) {
  learnKey(live.key);
  live.status &&= keepStatus(live.status);
  drawSide(live.key, live.models, name);
  if (!name && !tool) return location.replace(live.models.length ? `#/models/${live.models[0].name}` : "#/new");
  const missing = () => ({ node: empty(`There is no model ${name}${live.key.models ? " that this key is for" : ""}.`) });
  const open = tool ? () => openIfAllowed(TOOLS[tool]) : live.status ? () => openModel(live.status, tab) : missing;
  show(JSON.stringify([name, tab, tool, Boolean(live.status), live.status?.task, tab !== "teach" && live.status?.input, live.key.scopes]), open);
  drawnAt = location.hash;
  document.title = name ? `${name} · liveforest` : "liveforest";
  page.update?.(live.status, live);
  redraw();
}

async function refresh() {
  const mine = ++round, where = route(), used = secret();
  let wait = TICK_MS;
  clearTimeout(timer);
  try {
    const live = await readLive({ model: where.name, detail: TABS[where.tab]?.detail });
    if (mine !== round) return;
    draw(live, where);
    trouble.hidden = true;
    wait = Math.max(TICK_MS, 2000 / (live.key.rate_limit ?? Infinity)); // The other half is for changes of page.
  } catch (error) {
    if (mine !== round) return;
    if (error.status === 401) return used === secret() && showSignIn(used && "That key is no longer accepted.");
    const isSlowed = error.status === 429, isAwaited = !currentKey() || drawnAt !== location.hash;
    if (!isSlowed || isAwaited) [trouble.hidden, trouble.textContent] = [false, isSlowed ? "Waiting for the key's rate limit…" : error.message];
  }
  timer = setTimeout(() => document.hidden || refresh(), wait);
}

fill(main, trouble);
addEventListener("hashchange", refresh);
addEventListener("acted", refresh);
addEventListener("pagehide", () => page?.leave?.());
addEventListener("keydown", (event) => document.querySelector("dialog") || page?.key?.(event));
document.addEventListener("visibilitychange", refresh);
refresh();
