// Runs the tutorial: fetches pulls ahead, and plays them as asked.

import { show, showCharts } from "./step-view.js";

const $ = (id) => document.getElementById(id);
const { rates, limit } = JSON.parse($("run").textContent);
const TICKS_A_SECOND = 10;

let history = [];
let ahead = [];
let playing = null;
let queue = Promise.resolve();

const epsilon = () => Number($("epsilon").value);
const state = () => ({ rates, history, epsilon: epsilon(), revealed: $("reveal").checked });

function render() {
  show(state());
  showCharts(state());
}

async function fetchAhead() {
  const query = new URLSearchParams(location.search);
  query.set("epsilon", epsilon());
  for (const name of ["pulls", "rewards"]) {
    query.set(name, JSON.stringify(history.at(-1)?.[name] ?? rates.map(() => 0)));
  }
  const response = await fetch(`${$("controls").dataset.source}?${query}`, { redirect: "error" });
  if (!response.ok) throw new Error(response.statusText);
  return (await response.json()).pulls;
}

async function advance(count) {
  const until = Math.min(history.length + count, limit);
  let problem = "";
  try {
    while (history.length < until) {
      // Prefetched pulls are stale once ε has changed, so fetch them again.
      if (ahead[0]?.epsilon === epsilon()) history.push(ahead.shift());
      else ahead = await fetchAhead();
    }
  } catch {
    problem = "The server did not give the next pull. Try again, or reload the page if you were logged out.";
  }
  if (history.length === limit) problem = `A run ends after ${limit.toLocaleString("en")} pulls. Restart it, or use Compare.`;
  report(problem);
  render();
}

function report(problem) {
  Object.assign($("problem"), { textContent: problem, hidden: !problem });
  if (problem) setPlaying(false);
}

// One change at a time, so that quick presses neither skip nor repeat a pull.
const inTurn = (action) => (queue = queue.then(action));

function setPlaying(on) {
  playing = on ? Symbol("this spell of play") : null;
  $("play").textContent = on ? "Pause" : "Play";
  $("stages").ariaLive = on ? "off" : "polite";
  if (on) play(playing);
}

async function play(spell) {
  while (playing === spell) {
    const speed = Number($("speed").value);
    const count = Math.ceil(speed / TICKS_A_SECOND);
    const pause = new Promise((resolve) => setTimeout(resolve, (1000 * count) / speed));
    await Promise.all([inTurn(() => advance(count)), pause]);
  }
}

$("step").addEventListener("click", () => {
  setPlaying(false);
  inTurn(() => advance(1));
});
$("play").addEventListener("click", () => setPlaying(!playing));
$("restart").addEventListener("click", () => {
  setPlaying(false);
  inTurn(() => {
    [history, ahead] = [[], []];
    report("");
    render();
  });
});
$("epsilon").addEventListener("input", () => {
  $("setup").elements.epsilon.value = epsilon();
  show(state());
});
$("reveal").addEventListener("change", render);
render();
