// Kaireon's script for web pages. kaireon.d.ts, beside it, describes each call.
(() => {
  "use strict";

  const tag = document.currentScript;
  const api = new URL("api/v1/", tag.src);
  const STORED_ID = "kaireon-id";
  const settings = {
    key: tag.dataset.key,
    timeout: Number(tag.dataset.timeout) || 1500,
    customerId: tag.dataset.customerId,
    anonymousId: tag.dataset.anonymousId !== "off",
    attributes: jsonIn(tag.dataset.attributes),
  };
  const handled = new WeakSet();

  function warn(problem) {
    console.warn("Kaireon:", problem);
    return null;
  }

  function jsonIn(text) {
    try {
      return text ? JSON.parse(text) : undefined;
    } catch {
      warn(`${text} is not JSON.`);
    }
  }

  function anonymousId() {
    try {
      if (!settings.anonymousId) return localStorage.removeItem(STORED_ID);
      if (!localStorage.getItem(STORED_ID)) {
        const parts = [...crypto.getRandomValues(new Uint32Array(4))];
        localStorage.setItem(STORED_ID, `anon-${parts.map((part) => part.toString(36)).join("")}`);
      }
      return localStorage.getItem(STORED_ID);
    } catch {
      // The visitor has blocked storage, so each visit stands alone.
    }
  }

  function customerId() {
    return settings.customerId || anonymousId() || null;
  }

  // Returns the reply, or null. It never throws, so that the host page keeps working.
  async function post(path, body, options) {
    try {
      const request = { method: "POST", credentials: "omit", body: JSON.stringify(body), ...options };
      const response = await fetch(new URL(path, api), request);
      if (response.status === 204) return {};
      const reply = await response.json();
      return response.ok ? reply : warn(reply.error.message);
    } catch (error) {
      return warn(`No answer from ${api.origin}. Is it up, and is the key for ${location.origin}? ${error}`);
    }
  }

  async function ask(path, { timeout = settings.timeout, ...fields }) {
    const attributes = { ...settings.attributes, ...fields.attributes };
    const body = {
      ...fields,
      customerId: fields.customerId === undefined ? customerId() : fields.customerId,
      attributes: Object.keys(attributes).length ? attributes : undefined,
    };
    const request = new AbortController();
    const timer = setTimeout(() => request.abort(), timeout);
    const reply = await post(path, body, { headers: { "X-API-Key": settings.key }, signal: request.signal });
    clearTimeout(timer);
    return reply;
  }

  const score = (model, options) => ask(`algorithm-models/${encodeURIComponent(model)}/score`, { ...options });
  const recommend = (model, options) => ask("recommend", { ...options, modelKey: model });

  // A beacon has no key header, so it needs no CORS preflight and can be sent as the page unloads.
  async function report(decision, outcome = "click") {
    const recommendationId = typeof decision === "string" ? decision : decision?.recommendationId;
    return Boolean(recommendationId && (await post("beacon", { recommendationId, outcome }, { keepalive: true })));
  }

  // The payload's text at a path such as "price.now". With no path, the payload itself or else the label.
  function textAt(decision, path) {
    const value = path
      ? path.split(".").reduce((within, name) => within?.[name], decision.payload)
      : (decision.payload ?? (decision.label || null));
    return ["string", "number", "boolean"].includes(typeof value) ? String(value) : null;
  }

  function hasProtocol(address, allowed) {
    try {
      return allowed.test(new URL(address, document.baseURI).protocol) || warn(`Refused the address ${address}`);
    } catch {
      return warn(`${address} is not an address.`);
    }
  }

  // How each data-kaireon-* attribute writes its text. None of them lets a payload inject script or markup.
  const WRITERS = {
    text(element, text) {
      if (!element.matches("script, style")) element.textContent = text;
    },
    href(element, text) {
      if (element.matches("a") && hasProtocol(text, /^(https?|mailto|tel):$/)) element.setAttribute("href", text);
    },
    src(element, text) {
      if (!element.matches("img") || !hasProtocol(text, /^(https?|data):$/)) return;
      element.removeAttribute("srcset");
      element.src = text;
    },
    alt: (element, text) => element.setAttribute("alt", text),
  };

  function within(root, selector) {
    return [...(root.matches?.(selector) ? [root] : []), ...root.querySelectorAll(selector)];
  }

  function announce(element, name, detail) {
    element.dispatchEvent(new CustomEvent(`kaireon:${name}`, { detail, bubbles: true }));
  }

  function whenVisible(element, act) {
    // Seen means that half of the element is visible, or that it fills half of the window.
    const isSeen = (seen) => seen.intersectionRatio >= 0.5 || seen.intersectionRect.height >= innerHeight / 2;
    const observer = new IntersectionObserver(
      (changes) => {
        if (!changes.some(isSeen)) return;
        observer.disconnect();
        act();
      },
      { threshold: [0.1, 0.2, 0.3, 0.4, 0.5] },
    );
    observer.observe(element);
  }

  function track(element, decision) {
    const sent = new Set();
    async function send(outcome) {
      if (!outcome || sent.has(outcome)) return;
      sent.add(outcome);
      if (await report(decision, outcome)) announce(element, "reported", { decision, outcome });
      else sent.delete(outcome);
    }
    function clicked({ target, button }) {
      if (button > 1) return; // the context menu
      const controls = within(element, "a, button, [data-kaireon-outcome]");
      const control = controls.reverse().find((each) => each.contains(target));
      if (control || !controls.length) send(control?.dataset.kaireonOutcome ?? "click");
    }
    element.addEventListener("click", clicked, true);
    element.addEventListener("auxclick", clicked, true);
    whenVisible(element, () => send("impression"));
  }

  function show(element, decision) {
    for (const [name, write] of Object.entries(WRITERS)) {
      for (const part of within(element, `[data-kaireon-${name}]`)) {
        const text = textAt(decision, part.getAttribute(`data-kaireon-${name}`));
        if (text !== null) write(part, text);
      }
    }
    element.dataset.kaireonOffer = decision.offerId;
    track(element, decision);
    announce(element, "served", { decision });
  }

  async function fillOne(element) {
    if (handled.has(element)) return;
    handled.add(element);
    const { kaireon: model, kaireonList: list, kaireonAttributes, kaireonOffers } = element.dataset;
    const options = { attributes: jsonIn(kaireonAttributes), offerIds: jsonIn(kaireonOffers) };
    const slots = list ? [...element.children] : [element];
    const reply = await (list ? recommend(list, { ...options, limit: slots.length }) : score(model, options));
    const decisions = reply && (list ? reply.decisions : [reply]);
    if (decisions) {
      // Hide slots that got no decision: their own content could repeat an offer shown above.
      slots.forEach((slot, at) => (decisions[at] ? show(slot, decisions[at]) : (slot.style.display = "none")));
    }
    element.dataset.kaireonState = decisions ? "served" : "own";
  }

  async function fill(root = document) {
    await Promise.all(within(root, "[data-kaireon], [data-kaireon-list]").map(fillOne));
  }

  function configure(changes) {
    Object.assign(settings, changes);
    if (!settings.anonymousId) anonymousId(); // forgets the stored one
  }

  window.kaireon = { configure, customerId, score, recommend, report, fill };
  if (tag.dataset.auto !== "off") {
    if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", () => fill());
    else fill();
  }
})();
