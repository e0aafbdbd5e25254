// Tuning rounds and generations.

import { api } from "./api.js";
import { lineChart } from "./charts.js";
import { ask, button, card, empty, fill, h, percent, table, toast, when } from "./dom.js";

const LINES = [["accuracy", "blue"], ["strength", "green"], ["correlation", "amber"]];
const figure = (value) => value?.toFixed(3) ?? "–";

function regrowthChart(regrowths) {
  const series = LINES.map(([key, colour]) => ({ colour, points: regrowths.map((each, i) => [i, each[key]]).filter(([, y]) => y !== null) }));
  const legend = LINES.map(([key, colour]) => h("small", { style: { color: `var(--${colour})` } }, `● ${key} ${figure(regrowths.at(-1)[key])}`));
  return [lineChart(series, { format: (y) => y.toFixed(1), ends: ["before training", `regrowth ${regrowths.length - 1}`] }), h("div.row", legend)];
}

export function tuning({ name }) {
  const [actions, chart, kept, history] = ["div.row", "div", "div", "div"].map((each) => h(each));
  let drawn = "";

  const request = (action, said, body) => async () => (await api("POST", [name, action], { body }), toast(said));
  const rollBack = (generation) => async () =>
    (await ask(`Go back to the backbone of generation ${generation}? Today's samples stay.`, "Roll back")) && request("rollback", "Rolling back.", { generation })();

  function generationRow({ generation, state, depth, accuracy, restores, created_at }) {
    const made = restores !== null ? `backbone of ${restores}` : depth ? `${depth.replace("_", " ")} tuned` : "untuned";
    const choices = {
      pending: [button("Approve", request("approve", "Promoting the candidate."), ".small.primary"), button("Reject", request("reject", "Rejected."), ".small")],
      kept: button("Roll back", rollBack(generation), ".small"),
      serving: h("span.chip", "serving"),
    };
    return [String(generation), made, percent(accuracy), when(created_at), h("div.row", choices[state])];
  }

  function roundRow(round) {
    const verdict = h(round.promoted ? "span.chip" : "span.chip.warn", round.promoted ? `promoted ${round.generation}` : round.pending ? "held for approval" : "not promoted");
    const accuracy = round.accuracy_before === null ? "–" : `${percent(round.accuracy_before)} → ${percent(round.accuracy_after)}`;
    return [when(round.finished_at), round.action, verdict, accuracy, figure(round.strength), figure(round.correlation), h("small", round.reason)];
  }

  async function update({ tuning_state }) {
    const [{ running, rounds }, { generations }] = await Promise.all([api("GET", [name, "rounds"]), api("GET", [name, "generations"])]);
    const state = JSON.stringify([tuning_state, running, rounds, generations]);
    if (state === drawn) return;
    drawn = state;
    fill(actions, button("Tune now", request("tune", "A round was asked for."), ".primary"), button("Rebuild the forest", request("rebuild", "Rebuilding.")),
      tuning_state !== "idle" && h("span.chip.warn", tuning_state.replace("_", " ")));
    const latest = [running, ...rounds].find((round) => round?.regrowths.length);
    fill(chart, latest ? regrowthChart(latest.regrowths) : empty("A round trains the backbone on triplets from the leaves."));
    fill(kept, table(["Generation", "Backbone", "Held-out accuracy", "Made", ""], generations.map(generationRow)));
    fill(history, rounds.length ? table(["Ended", "Action", "Outcome", "Held-out accuracy", "Strength", "Correlation", "Why"], rounds.map(roundRow)) : empty("None yet."));
  }

  const top = h("div.columns", card("Latest round", "strong trees that differ make a good forest", chart), card("Generations", null, kept));
  return { node: h("div.stack", actions, top, card("Rounds", null, history)), update };
}
