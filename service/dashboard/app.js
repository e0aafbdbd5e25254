// The frame: the list of models, the tabs, and the clock that keeps the open page live.
//
// A page is a function of the model's status. It returns {node}, and may add `update(status)`, which is called
// every second, and `key(event)`.

import { api, askForKey } from "./api.js";
import { clip, count, empty, fill, h, reporting } from "./dom.js";
import { newModel } from "./new-model.js";
import { overview } from "./overview.js";
import { predict } from "./predict.js";
import { review } from "./review.js";
import { samples, suspects } from "./samples.js";
import { segment } from "./segment.js";
import { teach } from "./teach.js";
import { tuning } from "./tuning.js";

const TABS = { overview, teach, predict, review, samples, suspects, tuning };
const TOOLS = new Map([["new", newModel], ["segment", segment]]);
const main = document.querySelector("main"), trouble = h("p.notice", { hidden: true });
let page = null, shown = null, listed = "", timer = null, round = 0;

function route() {
  const [first, name, tab] = location.hash.split("/").slice(1);
  return first === "models" ? { name, tab: Object.hasOwn(TABS, tab) ? tab : "overview" } : { tool: first };
}

function listModels(models, current) {
  const state = JSON.stringify([current, models.map((model) => [model.name, model.samples_learned])]);
  if (state === listed) return;
  listed = state;
  fill(document.getElementById("models"), models.map(({ name, samples_learned }) =>
    h("a.side", { href: `#/models/${name}`, "aria-current": name === current && "page" }, clip(name), h("small", count(samples_learned)))));
}

function openModel(status, tab) {
  const link = (each) => h("a", { href: `#/models/${status.name}/${each}`, "aria-current": each === tab && "page" }, each[0].toUpperCase() + each.slice(1));
  const about = h("span.soft"), error = h("p.notice"), inner = TABS[tab](status);
  const node = [h("div.heading", h("h1", status.name), about), h("nav.tabs", Object.keys(TABS).map(link)), error, inner.node];
  const update = (now) => {
    const input = now.backbone ? `images through ${now.backbone}` : now.n_features ? `${now.n_features} features` : "no samples yet";
    about.textContent = `${input} · ${now.classes.length} classes · generation ${now.generation}`;
    [error.hidden, error.textContent] = [!now.error, `Not learning: ${now.error}`];
    return inner.update?.(now);
  };
  return { node, update, key: inner.key };
}

async function refresh() {
  const mine = ++round;
  clearTimeout(timer);
  try {
    const { models } = await api("GET", []), { name, tab, tool } = route();
    if (mine !== round) return;
    if (!name && !TOOLS.has(tool)) return location.replace(models.length ? `#/models/${models[0].name}` : "#/new");
    const status = models.find((model) => model.name === name), wanted = `${location.hash} ${Boolean(status)}`;
    listModels(models, name);
    if (shown !== wanted) {
      page = status ? openModel(status, tab) : (TOOLS.get(tool)?.() ?? { node: empty(`There is no model ${name}.`) });
      shown = wanted;
      document.title = name ? `${name} · liveforest` : "liveforest";
      fill(main, trouble, page.node);
    }
    await page.update?.(status);
    trouble.hidden = true;
  } catch (error) {
    [trouble.hidden, trouble.textContent] = [false, error.message];
  }
  if (mine === round) timer = setTimeout(() => (document.hidden ? null : refresh()), 1000);
}

fill(main, trouble);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
addEventListener("keydown", reporting((event) => document.querySelector("dialog") || page?.key?.(event)));
document.getElementById("key").onclick = async () => (await askForKey()) && location.reload();
refresh();
