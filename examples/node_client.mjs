// Kaireon from Node 20 or newer, with no package: a score that falls back, and outcomes that never block.
//
//   KAIREON_KEY=krn_… node examples/node_client.mjs http://127.0.0.1:8000 headline plain
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const NOTHING_TO_SERVE = ["no_eligible_offer", "model_archived", "model_draft"];

export function connect(url, key, { scoreMs = 1000, probeMs = 5000, backlog = 10_000 } = {}) {
  if (!/^https?:\/\//.test(url)) throw new TypeError("url must start with http:// or https://");
  const api = new URL(`${url.replace(/\/+$/, "")}/api/v1/`);
  const seen = new Map(); // each model's fallback offer, as it was last served
  const waiting = [];
  let failures = 0, nextProbe = 0, sending = null;

  async function post(path, body, ms) {
    const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
    const reply = await fetch(`${api}${path}`, { method: "POST", headers, body, signal: AbortSignal.timeout(ms) });
    const content = await reply.json();
    if (!content.error) return content;
    const refused = reply.status < 500 && reply.status !== 429;
    throw Object.assign(new Error(content.error.message), { code: content.error.code, status: reply.status, refused });
  }

  async function score(model, fallback, request = {}) {
    const name = `${model}/${fallback}`, body = JSON.stringify(request);
    if (failures < 3 || Date.now() >= nextProbe) {
      nextProbe = Date.now() + probeMs;
      try {
        const decision = await post(`algorithm-models/${encodeURIComponent(model)}/score`, body, scoreMs);
        failures = 0;
        if (decision.offerId === fallback) seen.set(name, { label: decision.label, payload: decision.payload });
        return decision;
      } catch (error) {
        failures = error.refused ? 0 : failures + 1;
        if (error.refused && !NOTHING_TO_SERVE.includes(error.code)) throw error;
        console.warn(`The fallback is served: ${error.message}`);
      }
    }
    return { offerId: fallback, recommendationId: null, fallback: true, ...seen.get(name) };
  }

  function track({ recommendationId }, outcome, fields = {}) {
    if (!recommendationId) return; // a fallback is no decision
    if (waiting.length >= backlog) return console.error("The backlog is full, so an outcome is lost.");
    waiting.push(JSON.stringify({ recommendationId, outcome, timestamp: new Date(), ...fields }));
    sending ??= deliver();
  }

  // A batch leaves the queue only once it is answered. The server counts a second copy as a duplicate.
  async function deliver() {
    for (let pause = 100, suspects = 0; waiting.length; ) {
      await sleep(pause, null, { ref: false });
      const batch = waiting.slice(0, suspects ? 1 : 75); // under the 2 MB of a body, even with the largest details
      try {
        const { errors } = await post("respond/bulk", `{"outcomes":[${batch}]}`, 15_000);
        for (const { error } of errors) console.error(`An outcome was refused: ${error.message}`);
      } catch (error) {
        if (![400, 413].includes(error.status)) {
          console.warn(`Outcomes are waiting: ${error.message}`);
          pause = Math.min(2 * pause + 100, 5000);
          continue;
        }
        if (batch.length > 1) {
          suspects = batch.length; // one outcome can spoil a whole body, so these go singly
          continue;
        }
        console.error(`An outcome was refused: ${error.message}`);
      }
      waiting.splice(0, batch.length);
      suspects = Math.max(suspects - 1, 0);
      pause = 10;
    }
    sending = null;
  }

  // Outcomes wait in memory, so call this before the process ends. It gives false if the time ran out.
  async function flush(ms = 5000) {
    for (const end = Date.now() + ms; waiting.length && Date.now() < end; ) await sleep(20);
    return !waiting.length;
  }

  return { score, track, flush };
}

if (process.argv[1] && import.meta.url === pathToFileURL(process.argv[1]).href) {
  const [url, model, fallback] = process.argv.slice(2);
  if (!fallback) {
    console.error("Usage: KAIREON_KEY=krn_… node node_client.mjs URL MODEL FALLBACK");
    process.exit(2);
  }
  const kaireon = connect(url, process.env.KAIREON_KEY);
  const decision = await kaireon.score(model, fallback, { customerId: "c-17" });
  console.log(decision.offerId); // show this offer
  kaireon.track(decision, "click");
  await kaireon.flush();
}
