// Shows a run of the tutorial: its last pull, its arms and its charts.

import { drawCharts } from "../charts.js";

const $ = (id) => document.getElementById(id);
const fixed = (value) => value.toFixed(2);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const list = new Intl.ListFormat("en");
const CHART_POINTS = 300;

function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

// Rounded down, so that a coin of 0.097 does not read as "0.10 < 0.10".
const coin = (pull) => fixed(Math.floor(pull.coin * 100 + 1e-9) / 100);

function update({ before, reward, pulls, estimates, arm }) {
  return `${fixed(before)} + (${reward} − ${fixed(before)})/${pulls[arm]} = ${fixed(estimates[arm])}`;
}

function whyThatArm({ arm, explored, candidates, before }) {
  if (explored) return `Arm ${arm + 1}, at random among all ${candidates.length}.`;
  if (candidates.length === 1) return `Arm ${arm + 1} has the highest estimate, ${fixed(before)}.`;
  const tied = list.format(candidates.map((index) => String(index + 1)));
  return `Arm ${arm + 1}, at random: arms ${tied} tie at ${fixed(before)}.`;
}

function stages(pull) {
  if (!pull) {
    return {
      coin: "A random number from 0 to 1 is drawn.",
      branch: "Below ε it explores. Otherwise it exploits.",
      arm: "Exploring picks any arm. Exploiting picks the highest estimate.",
      reward: "The arm pays 1 at its hidden rate, and otherwise 0.",
      update: "That arm's estimate moves towards the reward.",
    };
  }
  return {
    coin: coin(pull),
    branch: `${pull.explored ? "Explore" : "Exploit"}, because ${coin(pull)} ${pull.explored ? "<" : "≥"} ε = ${fixed(pull.epsilon)}.`,
    arm: whyThatArm(pull),
    reward: `R = ${pull.reward}`,
    update: `Q ← ${update(pull)}`,
  };
}

function showArms({ rates, revealed }, pull) {
  const best = Math.max(...rates);
  [...$("arms").tBodies[0].rows].forEach((row, arm) => {
    const estimate = pull?.estimates[arm] ?? 0;
    const rate = revealed ? `${rates[arm] === best ? "best " : ""}${rates[arm]}` : "?";
    for (const [name, text] of Object.entries({ pulls: pull?.pulls[arm] ?? 0, estimate: fixed(estimate), rate })) {
      row.querySelector(`[data-show=${name}]`).textContent = text;
    }
    row.ariaCurrent = arm === pull?.arm ? "true" : null;
    row.querySelector(".span").style.width = percent(estimate);
    row.querySelector(".mark").hidden = !revealed;
    row.querySelector(".mark").style.left = percent(rates[arm]);
  });
}

function showLog(history) {
  $("history").hidden = !history.length;
  $("log").replaceChildren();
  for (const pull of history.slice(-10)) {
    const row = $("log").insertRow(0);
    const branch = pull.explored ? "Explore" : "Exploit";
    for (const text of [pull.number, fixed(pull.epsilon), coin(pull), branch, pull.arm + 1, pull.reward, update(pull)]) {
      row.insertCell().textContent = text;
    }
  }
}

export function show(state) {
  const pull = state.history.at(-1);
  write("epsilon-value", fixed(state.epsilon));
  write("pull-title", pull ? `Pull ${pull.number}` : "What a pull does");
  for (const [name, text] of Object.entries(stages(pull))) write(`stage-${name}`, text);
  $("coin-zone").style.width = percent(pull?.epsilon ?? state.epsilon);
  $("coin-mark").hidden = !pull;
  $("coin-mark").style.left = percent(pull?.coin ?? 0);
  write("average", pull ? fixed(pull.rewards.reduce((sum, reward) => sum + reward) / pull.number) : "–");
  write("optimal", pull ? percent(pull.optimal_share) : "–");
  write("regret", fixed(pull?.regret ?? 0));
  showArms(state, pull);
  showLog(state.history);
}

const rule = (where, color) => ({ type: "line", ...where, line: { color, width: 1, dash: "dot" } });

export function showCharts({ rates, history, revealed }) {
  const stride = Math.ceil(history.length / CHART_POINTS);
  const shown = history.filter((_, index) => (history.length - 1 - index) % stride === 0);
  const colour = (arm) => `var(--series-${(arm % 8) + 1})`;
  const trace = (name, value, color = "var(--ink)") => ({
    name,
    x: shown.map((pull) => pull.number),
    y: shown.map(value),
    mode: history.length > 20 ? "lines" : "lines+markers",
    line: { color },
  });
  const changes = history
    .filter((pull, index) => index && pull.epsilon !== history[index - 1].epsilon)
    .map(({ number }) => rule({ x0: number, x1: number, y0: 0, y1: 1, yref: "paper" }, "var(--muted)"));
  const truths = rates.map((rate, arm) => rule({ x0: 0, x1: 1, xref: "paper", y0: rate, y1: rate }, colour(arm)));
  const charts = {
    estimates: [rates.map((_, arm) => trace(`Arm ${arm + 1}`, (pull) => pull.estimates[arm], colour(arm))), { range: [-0.03, 1.03] }],
    optimal: [[trace("Optimal", (pull) => pull.optimal_share)], { range: [-0.03, 1.03], tickformat: ".0%", hoverformat: ".1%" }],
    regret: [[trace("Regret", (pull) => pull.regret)], { range: [0, Math.max(1, 1.05 * (history.at(-1)?.regret ?? 0))] }],
  };
  for (const [name, [data, yaxis]] of Object.entries(charts)) {
    const layout = {
      xaxis: { range: [0, Math.max(10, history.length * 1.02)] },
      yaxis: { hoverformat: ".2f", ...yaxis },
      shapes: name === "estimates" && revealed ? [...changes, ...truths] : changes,
    };
    $(`${name}-chart-figure`).textContent = JSON.stringify({ data, layout });
  }
  drawCharts();
}
