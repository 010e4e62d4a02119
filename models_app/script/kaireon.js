// Kaireon's script for web pages. kaireon.d.ts, beside it, describes each call.
(() => {
  "use strict";

  // A module has no currentScript, so there a stack trace gives the script's address.
  const source = document.currentScript?.src ?? new Error().stack.match(/https?:\/\/.*?(?=:\d+:\d+)/)[0];
  const tags = document.currentScript
    ? [document.currentScript]
    : [...document.scripts].filter((tag) => tag.type === "module" && tag.src === source);
  // The first copy of the script serves the whole page. Later copies only hand it their tags.
  const ADD_TAG = Symbol.for("kaireon.addTag");
  if (window.kaireon?.[ADD_TAG]) return tags.forEach(window.kaireon[ADD_TAG]);

  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const next = (event) => new Promise((resolve) => document.addEventListener(event, resolve, { once: true }));
  const randomId = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("");

  function warn(problem) {
    console.warn("Kaireon:", problem);
    return null;
  }

  // Settings

  const STORED_ID = "kaireon-id";
  const settings = { timeout: 1500, anonymousId: true };
  let keys = []; // one for each tag
  let isAuto = false;

  function jsonIn(text) {
    try {
      return text ? JSON.parse(text) : undefined;
    } catch {
      warn(`${text} is not JSON.`);
    }
  }

  function isOn(value) {
    if (/^\s*(|on|true|yes|1)\s*$/i.test(value)) return true;
    if (!/^\s*(off|false|no|0)\s*$/i.test(value)) warn(`"${value}" is neither on nor off, so it counts as off.`);
    return false;
  }

  function ifStorageAllowed(use) {
    try {
      return use();
    } catch {
      // The visitor has blocked storage, so each page stands alone.
    }
  }

  function anonymousId() {
    localStorage[STORED_ID] ||= `anon-${randomId()}`;
    return localStorage[STORED_ID];
  }

  const customerId = () => settings.customerId || (settings.anonymousId && ifStorageAllowed(anonymousId)) || null;

  function configure(changes) {
    Object.assign(settings, changes);
    if (changes?.key) keys = [changes.key];
    if (!changes || !("anonymousId" in changes)) return;
    settings.anonymousId = Boolean(changes.anonymousId) && isOn(changes.anonymousId);
    if (!settings.anonymousId) ifStorageAllowed(() => localStorage.removeItem(STORED_ID));
  }

  // A tag that turns the anonymous id off does not delete it: the page may be about to confirm consent.
  async function addTag({ dataset: { key, timeout, customerId, anonymousId, attributes, auto = "on" } }) {
    if (key && !keys.includes(key)) keys = [...keys, key];
    if (timeout > 0) settings.timeout = Number(timeout);
    if (customerId !== undefined) settings.customerId = customerId;
    if (anonymousId !== undefined) settings.anonymousId = isOn(anonymousId);
    settings.attributes = { ...settings.attributes, ...jsonIn(attributes) };
    if (!isOn(auto)) return;
    isAuto = true;
    await (document.readyState === "loading" && next("DOMContentLoaded"));
    fill();
  }

  // Calls to Kaireon. None throws, so that the host page keeps working.

  const api = new URL("api/v1/", source);
  const CRAWLER = /bot(\b|_)|crawl|spider|https?:|google(other|-)|-google|lighthouse|prerender|preview|gtmetrix|ptst/i;
  const isCrawler = CRAWLER.test(navigator.userAgent.replace(/cubot/gi, "")); // Cubot makes phones
  const RETRY_PAUSES = [500, 2000, 8000, 30000];
  const STORED_REPORTS = "kaireon-reports";
  const unconfirmed = new Map(); // each report that is not accepted yet, and whether it waits for a retry

  // Returns the status, which is 0 without an answer, and either the reply or the problem.
  async function post(path, body, options) {
    if (isCrawler) return { status: 403, problem: "This browser says it is a crawler, so nothing is sent." };
    try {
      const request = { method: "POST", credentials: "omit", body: JSON.stringify(body), ...options };
      const response = await fetch(new URL(path, api), request);
      const { ok, status } = response;
      if (ok) return { status, reply: status === 204 ? {} : await response.json() };
      const refusal = await response.json().catch(() => null);
      return { status, problem: refusal?.error?.message ?? `${api.origin} answered with status ${status}.` };
    } catch (error) {
      const hint = options.signal?.aborted
        ? "The timeout passed."
        : `Is it up, and is the key a valid browser key for ${location.origin}? ${error}`;
      return { status: 0, problem: `No answer from ${api.origin}. ${hint}` };
    }
  }

  async function ask(path, { timeout = settings.timeout, ...fields }) {
    if (document.prerendering) await next("prerenderingchange"); // the visitor may never open this page
    if (!keys.some((key) => /^\s*[\w-]+\s*$/.test(key))) {
      return warn("There is no key. Put a browser key in the tag's data-key, or in kaireon.configure({key}).");
    }
    const attributes = { ...settings.attributes, ...fields.attributes };
    const body = {
      ...fields,
      customerId: fields.customerId === undefined ? customerId() : fields.customerId,
      attributes: Object.keys(attributes).length ? attributes : undefined,
    };
    const request = new AbortController();
    const timer = setTimeout(() => request.abort(), timeout);
    const problems = new Set();
    // With several tags, another one's key may reach this model. A tag can arrive during the loop.
    for (let at = 0; at < keys.length; at++) {
      const options = { headers: { "X-API-Key": keys[at] }, signal: request.signal };
      const { status, reply, problem } = await post(path, body, options);
      if (reply) {
        clearTimeout(timer);
        return reply;
      }
      problems.add(problem);
      if (status && status !== 403) break;
    }
    return warn([...problems].join(" "));
  }

  const score = (model, options) => ask(`algorithm-models/${encodeURIComponent(model)}/score`, { ...options });
  const recommend = (model, options) => ask("recommend", { ...options, modelKey: model });

  // A beacon has no key header, so it needs no CORS preflight and can be sent as the page unloads.
  const beacon = (body) => post("beacon", body, { keepalive: true });

  // Tries again after an outage. That is safe, since Kaireon counts a decision's outcome once.
  async function deliver(body) {
    for (const wait of [...RETRY_PAUSES, null]) {
      unconfirmed.set(body, false);
      const { status, reply, problem } = await beacon(body);
      if (!wait || (status && status < 500 && status !== 408 && status !== 429)) {
        unconfirmed.delete(body);
        return Boolean(reply ?? warn(problem));
      }
      warn(`${problem} The ${body.outcome} will be sent again.`);
      unconfirmed.set(body, true);
      await pause(wait);
    }
  }

  async function report(decision, outcome = "click") {
    const recommendationId = typeof decision === "string" ? decision : decision?.recommendationId;
    if (!recommendationId) return false;
    return Promise.race([deliver({ recommendationId, outcome }), pause(settings.timeout).then(() => false)]);
  }

  // A click often leaves the page. So a retry goes out at once, and the next page takes over what is unconfirmed.
  function handOverReports() {
    unconfirmed.forEach((isWaiting, body) => isWaiting && beacon(body));
    if (!unconfirmed.size || !settings.anonymousId) return;
    ifStorageAllowed(() => sessionStorage.setItem(STORED_REPORTS, JSON.stringify([...unconfirmed.keys()])));
  }

  function takeOverReports() {
    ifStorageAllowed(() => {
      JSON.parse(sessionStorage.getItem(STORED_REPORTS))?.forEach(deliver);
      sessionStorage.removeItem(STORED_REPORTS);
    });
  }

  // Filling markup. A host is an element that names a model, and a slot is one that shows a decision: the host
  // itself, or a list's child. Both are marked by attributes, so that a clone shares its original's decision.

  const HOST = "[data-kaireon], [data-kaireon-list]";
  const SLOT = "[data-kaireon-slot]";
  const requests = new Map(); // by a host's data-kaireon-request
  const served = new Map(); // by a slot's data-kaireon-slot: its decision, if any, and the outcomes sent
  const undoSteps = new WeakMap(); // by slot: how to give it its own content back

  function within(root, selector) {
    return [...(root.matches?.(selector) ? [root] : []), ...root.querySelectorAll(selector)];
  }

  function announce(element, name, detail) {
    element.dispatchEvent(new CustomEvent(`kaireon:${name}`, { detail, bubbles: true }));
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

  // Sets an attribute, or removes it for null. The step that it returns undoes that, unless the page changed it since.
  function set(element, name, value) {
    const put = (text) => (text === null ? element.removeAttribute(name) : element.setAttribute(name, text));
    const own = element.getAttribute(name);
    put(value);
    return () => element.getAttribute(name) === value && put(own);
  }

  function hide({ style }) {
    const own = style.display;
    style.setProperty("display", "none", "important");
    return () => (style.display = own);
  }

  // How each data-kaireon-* attribute writes its text, and the steps that undo it. None can inject script or markup.
  const WRITERS = {
    text(element, text) {
      if (element.matches("script, style")) return [];
      if (element.matches("input[type=submit], input[type=button]")) return [set(element, "value", text)];
      const own = [...element.childNodes];
      element.textContent = text;
      return [() => element.textContent === text && element.replaceChildren(...own)];
    },
    href(element, text) {
      return element.matches("a") && hasProtocol(text, /^(https?|mailto|tel):$/) ? [set(element, "href", text)] : [];
    },
    src(element, text) {
      const image = element.matches("picture") ? element.querySelector("img") : element;
      if (!image?.matches("img") || !hasProtocol(text, /^(https?|data):$/)) return [];
      // A browser prefers any srcset to src, and lazy loaders copy data-src and data-srcset over those.
      return [
        ...within(image.closest("picture") ?? image, "source, img").flatMap((each) =>
          ["srcset", "data-srcset"].map((name) => set(each, name, null)),
        ),
        set(image, "data-src", image.hasAttribute("data-src") ? text : null),
        set(image, "src", text),
      ];
    },
    alt: (element, text) => [set(element, "alt", text)],
  };
  const PART = Object.keys(WRITERS)
    .map((name) => `[data-kaireon-${name}]`)
    .join();

  // Writes whatever the slot does not show yet, and says whether the decision is new to it.
  function show(slot) {
    const id = slot.dataset.kaireonSlot;
    if (!served.has(id)) return false;
    const { decision } = served.get(id);
    if (!undoSteps.has(slot)) {
      undoSteps.set(slot, []);
      if (decision) watch(slot);
      else undoSteps.get(slot).push(hide(slot)); // its own content could repeat an offer shown above
    }
    if (!decision) return false;
    for (const part of within(slot, PART)) {
      if (part.closest(SLOT) !== slot || part.dataset.kaireonFilled === id) continue;
      part.dataset.kaireonFilled = id;
      for (const [name, write] of Object.entries(WRITERS)) {
        const path = part.getAttribute(`data-kaireon-${name}`);
        const text = path === null ? null : textAt(decision, path);
        if (text !== null) undoSteps.get(slot).push(...write(part, text));
      }
    }
    const isNew = slot.dataset.kaireonOffer !== decision.offerId;
    slot.dataset.kaireonOffer = decision.offerId;
    return isNew;
  }

  function showAll(root) {
    for (const host of within(root, "[data-kaireon-request]")) {
      const state = requests.get(host.dataset.kaireonRequest)?.state;
      if (state) host.dataset.kaireonState = state;
    }
    for (const slot of within(root, SLOT).filter(show)) {
      announce(slot, "served", { decision: served.get(slot.dataset.kaireonSlot)?.decision });
    }
  }

  const questionOf = ({ dataset: { kaireon, kaireonList, kaireonAttributes, kaireonOffers } }) =>
    JSON.stringify([kaireon, kaireonList, kaireonAttributes, kaireonOffers]);
  const rootsOf = (host) => new Set([document, host.getRootNode()]); // it may be detached, or in a shadow tree
  const slotsOf = (host) => within(host, `[data-kaireon-slot^="${CSS.escape(host.dataset.kaireonRequest)}-"]`);

  // The host's request, unless the page has since given it another model, other options or all new slots.
  function requestOf(host) {
    const request = requests.get(host.dataset.kaireonRequest);
    return request?.question === questionOf(host) && slotsOf(host).length ? request : null;
  }

  function release(host) {
    for (const slot of slotsOf(host)) {
      undoSteps
        .get(slot)
        ?.reverse()
        .forEach((undo) => undo());
      undoSteps.delete(slot);
      delete slot.dataset.kaireonSlot;
      delete slot.dataset.kaireonOffer;
    }
    delete host.dataset.kaireonRequest;
    delete host.dataset.kaireonState;
  }

  async function askFor(host, request, slotIds) {
    const { kaireon: model, kaireonList: list, kaireonAttributes, kaireonOffers } = host.dataset;
    const options = { attributes: jsonIn(kaireonAttributes), offerIds: jsonIn(kaireonOffers) };
    const reply = await (list ? recommend(list, { ...options, limit: slotIds.length }) : score(model, options));
    const decisions = reply && (list ? reply.decisions : [reply]);
    if (decisions) slotIds.forEach((id, at) => served.set(id, { decision: decisions[at], sent: new Set() }));
    else request.failedWith = keys;
    request.state = decisions ? "served" : "own";
    rootsOf(host).forEach(showAll);
  }

  function fillOne(host) {
    const earlier = requestOf(host);
    if (earlier && (earlier.failedWith ?? keys) === keys) return earlier.answered;
    release(host);
    const slots = host.dataset.kaireonList
      ? [...host.children].filter((child) => !child.matches("script, style, template"))
      : [host];
    if (!slots.length) return;
    const id = (host.dataset.kaireonRequest = randomId());
    const request = { question: questionOf(host) };
    requests.set(id, request);
    rootsOf(host).forEach(follow);
    const slotIds = slots.map((slot, at) => (slot.dataset.kaireonSlot = `${id}-${at}`));
    return (request.answered = askFor(host, request, slotIds));
  }

  async function fill(root) {
    await Promise.all(within(root?.querySelectorAll ? root : document, HOST).map(fillOne));
  }

  // Follows what the page does to filled markup: it may clone a slot, draw it again, or reuse it for something else.
  const changes = new MutationObserver((records) => {
    for (const { type, target, addedNodes } of records) {
      if (type === "attributes" && target.dataset.kaireonRequest && !requestOf(target)) {
        release(target);
        if (isAuto) fill(target);
      }
      for (const node of addedNodes) if (node.closest) showAll(node.closest(SLOT) ?? node);
    }
  });

  // Listens before the page's own handlers do, since they may stop an event or remove its element.
  function follow(root) {
    const attributeFilter = ["", "-list", "-attributes", "-offers"].map((suffix) => `data-kaireon${suffix}`);
    changes.observe(root, { subtree: true, childList: true, attributeFilter });
    for (const type of ["pointerdown", "click", "auxclick", "keydown", "submit"]) {
      (root.defaultView ?? root).addEventListener(type, noticeClick, true);
    }
  }

  async function send(slot, outcome) {
    const { decision, sent } = served.get(slot.dataset.kaireonSlot) ?? {};
    if (!decision || !outcome || sent.has(outcome)) return;
    if (outcome !== "impression") send(slot, "impression"); // what was clicked was seen
    sent.add(outcome);
    if (await deliver({ recommendationId: decision.recommendationId, outcome })) {
      announce(slot, "reported", { decision, outcome });
    } else sent.delete(outcome);
  }

  // Impressions

  function ancestry(element) {
    return element ? [element, ...ancestry(element.parentElement ?? element.parentNode?.host)] : [];
  }

  const hasNoBox = (element) => getComputedStyle(element).display === "contents";

  function isHidden(element) {
    const hides = ({ opacity, display }) => opacity === "0" || display === "none";
    const styles = ancestry(element).map((each) => getComputedStyle(each));
    return styles[0].visibility !== "visible" || styles.some(hides);
  }

  // Whether half of an element is in view, or half of as much as its window or scrolling panel can show.
  function isInView({ target, boundingClientRect: whole, intersectionRect: visible }) {
    if (hasNoBox(target)) return !target.children.length && isTextInView(target);
    const panels = ancestry(target).filter((each) => /auto|scroll/.test(getComputedStyle(each).overflow));
    const width = Math.min(whole.width, innerWidth, ...panels.map((panel) => panel.clientWidth));
    const height = Math.min(whole.height, innerHeight, ...panels.map((panel) => panel.clientHeight));
    const area = visible.width * visible.height;
    return area > 1 && area >= (width * height) / 2;
  }

  function isTextInView(element) {
    const range = new Range();
    range.selectNodeContents(element);
    const { x, y, width, height } = range.getBoundingClientRect();
    return width && element.parentNode.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  }

  function watch(slot) {
    const id = slot.dataset.kaireonSlot;
    const observer = new IntersectionObserver((entries) => {
      if (slot.dataset.kaireonSlot !== id || served.get(id).sent.has("impression")) return observer.disconnect();
      for (const entry of entries.filter((each) => each.isIntersecting || hasNoBox(each.target))) {
        const { target, boundingClientRect: box } = entry;
        if (!document.hidden && !isHidden(target) && isInView(entry)) {
          observer.disconnect();
          return send(slot, "impression");
        }
        // An element with no area of its own is seen through its children.
        if (!box.width || !box.height) for (const child of target.children) observer.observe(child);
        // No observer tells when a style stops hiding an element, so look again while it is in view.
        observer.unobserve(target);
        setTimeout(() => observer.observe(target), 200);
      }
    });
    observer.observe(slot);
  }

  // Clicks

  const CONTROL = "a, area, button, [type=submit], [type=button], input[type=image], [role=button], [role=link]";
  const FIELD = "input, textarea, select, label, summary, [controls], [contenteditable]";
  const UTILITY = "[type=reset], [role=tab], [role=switch], [role=checkbox]";
  const MARKED = "[data-kaireon-outcome]";
  const INTERACTIVE = [CONTROL, FIELD, UTILITY, MARKED].join();
  const CLOSING_TEXT = new RegExp(
    "^([x×✕✖✗╳⨯❌]|(close|dismiss|hide|skip)( this| the)?( ad| banner| offer| message| dialog| popup| window)?|" +
      "cancel|no,? thank(s| you)|not now|not interested|(maybe |remind me )?later|" +
      "schließen|fermer|cerrar|chiudi|fechar|sluiten|закрыть|閉じる|关闭|닫기)[\\s×✕.!\ufe0f]*$",
    "i",
  );
  const DRAG_PIXELS = 30;
  let pressed; // the latest pointerdown

  // Whether an element closes the offer or turns a carousel. Its text may say so, or else the names in its markup.
  function isAside(element) {
    const text = (element.textContent || element.getAttribute("value") || "").replace(/[×✕](?=\s*\S)/, "").trim();
    if (within(element, PART).length) return element.matches("button") && CLOSING_TEXT.test(text);
    const isIcon = !/\p{L}/u.test(text);
    const markup = isIcon
      ? element.outerHTML.replace(/(src|srcset|href)="[^"#]*/g, "")
      : ["class", "id", "aria-label"].map((name) => element.getAttribute(name)).join();
    const names = markup.replace(/([a-z])([A-Z])|_/g, "$1 $2");
    const isArrow = isIcon && element.matches(CONTROL) && /\b(prev|previous|next|pause)\b/i.test(names);
    return isArrow || CLOSING_TEXT.test(text) || /\b(close(btn|button)?|dismiss|xmark)\b/i.test(names);
  }

  // What a click is for this slot, if anything. `path` leads up from what was clicked, and `control` is on it.
  function outcomeOf(slot, path, control) {
    const inside = path.slice(0, path.indexOf(slot) + 1);
    const marked = inside.find((each) => each.matches(MARKED));
    const nearest = inside.find((each) => each.matches(INTERACTIVE)) ?? slot;
    const clicked = inside.slice(0, inside.indexOf(nearest) + 1).filter((each) => each !== slot);
    if (marked && marked === nearest && marked !== slot) return marked.dataset.kaireonOutcome;
    if (clicked.some(isAside)) return marked && isAside(marked) && marked.dataset.kaireonOutcome;
    if (nearest !== slot && (!nearest.matches(CONTROL) || nearest.matches(UTILITY))) return null;
    if (marked) return marked.dataset.kaireonOutcome;
    return (control || !slot.querySelector(INTERACTIVE)) && "click";
  }

  // Whether the visitor meant to use `control`, or to click where there is none.
  function isActivation(event, control) {
    const { type, key, button, detail, clientX, clientY } = event;
    if (control?.matches(":disabled, [aria-disabled=true]")) return false;
    // A script's click counts only if it passes on something that the visitor did.
    if (!event.isTrusted && navigator.userActivation?.isActive === false) return false;
    // A browser makes a click out of Enter, except on an imitation of a button or in a form that has no button.
    if (type === "submit") return !event.submitter;
    if (type === "keydown") {
      const isImitation = control === event.composedPath()[0] && control.matches("[role]:not(a[href], button, input)");
      return isImitation && (key === "Enter" || (key === " " && control.matches("[role=button]")));
    }
    if (type === "auxclick") return button === 1 && control?.matches("[href]"); // opens the link in a new tab
    const isByPointer = event.isTrusted && detail && pressed;
    return !isByPointer || Math.hypot(clientX - pressed.clientX, clientY - pressed.clientY) < DRAG_PIXELS;
  }

  function noticeClick(event) {
    if (event.type === "pointerdown") return (pressed = event);
    const path = event.composedPath().filter((each) => each.nodeType === Node.ELEMENT_NODE);
    const control = event.type === "submit" ? path[0] : path.find((each) => each.matches(CONTROL));
    if (!isActivation(event, control)) return;
    // A link around slots is theirs too, though around a list it cannot tell which slot was meant.
    const around = control?.matches(CONTROL) ? within(control, SLOT).filter((slot) => !isHidden(slot)) : [];
    const meant = around.filter((slot) => around.length === 1 || slot.matches(HOST));
    for (const slot of new Set([...path.filter((each) => each.matches(SLOT)), ...meant])) {
      send(slot, outcomeOf(slot, path, control));
    }
  }

  window.kaireon = { configure, customerId, score, recommend, report, fill, [ADD_TAG]: addTag };
  addEventListener("pagehide", handOverReports);
  takeOverReports();
  tags.forEach(addTag);
})();
