// Tuning rounds and generations.

import { panel } from "./action.js";
import { api } from "./api.js";
import { lineChart } from "./charts.js";
import { ask } from "./dialog.js";
import { button, card, empty, fill, h, table } from "./dom.js";
import { needing, unlessMay } from "./key.js";
import { percent, when } from "./text.js";

export const PHASES = { queued: "a round is queued", running: "a round is running", awaiting_approval: "a candidate waits for approval" };
const LINES = [["accuracy", "blue", "these trees' accuracy"], ["strength", "green"], ["correlation", "amber"]];
const figure = (value) => value?.toFixed(3) ?? "–";

function regrowthChart(regrowths) {
  const series = LINES.map(([key, colour]) => ({ colour, points: regrowths.map((each, i) => [i, each[key]]).filter(([, y]) => y !== null) }));
  const legend = LINES.map(([key, colour, name = key]) => h("small", { style: { color: `var(--${colour})` } }, `● ${name} ${figure(regrowths.at(-1)[key])}`));
  return [lineChart(series, { title: "The trees through the round", format: (y) => y.toFixed(1), ends: ["before training", `regrowth ${regrowths.length - 1}`] }), h("div.row", legend),
    h("p", h("small", "These are small trees, grown without the ridge to steer the training. The accuracy under Rounds is the whole model's, on more samples, and it decides."))];
}

function roundRow(round) {
  const isCheck = round.action === "probation";
  const outcome = isCheck ? (round.promoted ? "rolled back" : "kept") : round.promoted ? `promoted ${round.generation}` : round.pending ? "held for approval" : "not promoted";
  const verdict = h(round.promoted === isCheck ? "span.chip.warn" : "span.chip", outcome);
  const figures = [round.strength !== null && `strength ${figure(round.strength)}`, round.correlation !== null && `correlation ${figure(round.correlation)}`];
  return h("li", h("div.heading", h("b", round.action === "erase" ? "erase samples" : round.action), verdict, h("small", when(round.finished_at))),
    h("p", round.reason), h("small", figures.filter(Boolean).join(" · ")));
}

export function tuning({ name }) {
  const start = panel(), kept = panel(), chart = h("div"), history = h("div");
  let drawn = "", hasCandidate = false;

  const request = (path) => () => api("POST", [name, path]);

  /** The service refuses a job that would drop a candidate which the page has not asked about. */
  const job = (text, body, question) => () => {
    const drops_candidate = hasCandidate, work = () => api("POST", [name, "dashboard-tune"], { body: { ...body, drops_candidate } });
    const lines = [question, drops_candidate && "A candidate waits for approval. If this makes a new generation, that candidate is lost."].filter(Boolean);
    return lines.length ? ask(lines.map((line) => h("p", line)), { [text]: work }) : work();
  };
  const rollBack = (generation) => job("Roll back", { action: "rollback", generation }, `Go back to the backbone of generation ${generation}? Today's samples stay.`);

  function control(owner, text, work, kind, disabled = false) {
    return needing("admin", Object.assign(button(text, owner.act(work), kind), { disabled }));
  }

  function generationRow({ generation, state, depth, accuracy, restores, created_at }) {
    const made = restores !== null ? `backbone of ${restores}` : depth ? `${depth.replace("_", " ")} tuned` : "untuned";
    const choices = {
      pending: [control(kept, "Approve", request("approve"), ".small.primary"), control(kept, "Reject", request("reject"), ".small")],
      kept: control(kept, "Roll back", rollBack(generation), ".small"),
      serving: h("span.chip", "serving"),
    };
    return [String(generation), made, percent(accuracy), when(created_at), h("div.row", choices[state])];
  }

  function update({ tuning_state }, { tuning: { running, rounds, generations } }) {
    const state = JSON.stringify([tuning_state, running, rounds, generations]);
    if (state === drawn) return;
    [drawn, hasCandidate] = [state, generations.some((each) => each.state === "pending")];
    const isBusy = tuning_state === "queued" || tuning_state === "running";
    start.fill(unlessMay("admin", "start, approve or roll back rounds"), h("div.row",
      control(start, "Tune now", job("Tune anyway", { action: "tune" }), ".primary", isBusy),
      control(start, "Rebuild the forest", job("Rebuild anyway", { action: "rebuild" }), "", isBusy),
      isBusy && h("small", `Not while ${PHASES[tuning_state]}.`)));
    const latest = [running, ...rounds].find((round) => round?.regrowths.length);
    fill(chart, latest ? regrowthChart(latest.regrowths) : empty("A round trains the backbone on triplets from the leaves."));
    kept.fill(table(["Generation", "Backbone", "Held-out accuracy", "Made", "State"], generations.map(generationRow)));
    fill(history, rounds.length ? h("ol.rounds", rounds.map(roundRow)) : empty("None yet."));
  }

  const top = h("div.columns", card("Latest round", "strong trees that differ make a good forest", chart), card("Generations", null, kept.node));
  return { node: h("div.stack", start.node, top, card("Rounds", null, history)), update };
}
