// Kaireon's script for web pages. kaireon.d.ts, beside it, describes each call.
(() => {
  "use strict";

  // A module has no currentScript, so there a stack trace gives the script's address.
  const source = document.currentScript?.src ?? new Error().stack.match(/https?:\/\/.*?(?=:\d+:\d+)/)[0];
  const allTags = () => [...document.scripts].filter((tag) => tag.src === source);
  const tags = document.currentScript ? [document.currentScript] : allTags().filter((tag) => tag.type === "module");
  // The first copy of the script serves the whole page. Later copies only hand it their tags.
  const ADD_TAG = Symbol.for("kaireon.addTag");
  if (window.kaireon?.[ADD_TAG]) return tags.forEach(window.kaireon[ADD_TAG]);

  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const next = (event) => new Promise((resolve) => document.addEventListener(event, resolve, { once: true }));
  const randomId = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("");

  const warned = new Set();

  function warn(problem) {
    if (!warned.has(problem)) console.warn("Kaireon:", problem);
    warned.add(problem);
    return null;
  }

  // Settings

  const STORED_ID = "kaireon-id";
  const settings = { timeout: 1500, anonymousId: true };
  let keys = []; // one for each tag
  let isAuto; // undefined until a tag says

  function jsonIn(text) {
    try {
      return text ? JSON.parse(text) : undefined;
    } catch {
      warn(`${text} is not JSON.`);
    }
  }

  function isOn(value = "on") {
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

  // Objects merge at every depth, so that an element's `user.page` does not drop the tag's `user.plan`.
  function merged(under, over) {
    const all = { ...under, ...over };
    for (const name of Object.keys(all)) {
      const both = [under?.[name], over?.[name]];
      if (both.every((each) => each?.constructor === Object)) all[name] = merged(...both);
    }
    return all;
  }

  function configure(changes) {
    Object.assign(settings, changes);
    if (changes?.key) keys = [changes.key];
    if (!changes || !("anonymousId" in changes)) return;
    settings.anonymousId = Boolean(changes.anonymousId) && isOn(changes.anonymousId);
    if (!settings.anonymousId) ifStorageAllowed(() => localStorage.removeItem(STORED_ID));
  }

  // A tag that turns the anonymous id off does not delete it: the page may be about to confirm consent.
  async function addTag({ dataset: { key, timeout, customerId, anonymousId, attributes, auto } }) {
    if (key && !keys.includes(key)) keys = [...keys, key];
    if (timeout > 0) settings.timeout = Number(timeout);
    if (customerId !== undefined) settings.customerId = customerId;
    if (anonymousId !== undefined) settings.anonymousId = isOn(anonymousId);
    settings.attributes = merged(settings.attributes, jsonIn(attributes));
    if (!isOn(auto)) isAuto = false;
    await (document.readyState === "loading" && next("DOMContentLoaded"));
    // One tag that waits for consent makes all of them wait, even if it has not run yet.
    isAuto = isAuto !== false && allTags().every((tag) => isOn(tag.dataset.auto));
    if (isAuto) fill();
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
      return { status: 0, problem: `No answer from ${api.origin}. ${await causeOf(error, options)}` };
    }
  }

  // CORS hides a refused key from the page, just as it does an outage. But any page may read this script.
  async function causeOf(error, { signal }) {
    const probe = signal && (await fetch(source, { method: "HEAD", cache: "no-store", signal }).catch(() => null));
    if (!probe?.ok) return signal?.aborted ? "The timeout passed." : `It is down or blocked: ${error}`;
    return (
      "It is up, so check the key. The request's status in the network panel is 401 if the key is mistyped or " +
      `revoked, 403 if ${location.origin} is not among its origins, and 200 if it is no browser key.`
    );
  }

  async function ask(path, { timeout = settings.timeout, ...fields }) {
    if (document.prerendering) await next("prerenderingchange"); // the visitor may never open this page
    if (!keys.some((key) => /^\s*[\w-]+\s*$/.test(key))) {
      return warn("There is no key. Put a browser key in the tag's data-key, or in kaireon.configure({key}).");
    }
    const attributes = merged(settings.attributes, fields.attributes);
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
      const { status, reply, problem } = await post(`${path}?quiet`, body, options);
      if (reply) {
        clearTimeout(timer);
        return status === 204 ? null : reply; // no offer is eligible, as for a visitor who has reached a limit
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
  const served = new Map(); // by a slot's data-kaireon-slot: its decision, if any, the outcomes sent, and recent writes
  const undoSteps = new WeakMap(); // by slot: how to give it its own content back

  function within(root, selector) {
    return [...(root.matches?.(selector) ? [root] : []), ...root.querySelectorAll(selector)];
  }

  // Also looks in open shadow trees, which is slower.
  function deepWithin(root, selector) {
    const trees = within(root, "*").flatMap((each) => each.shadowRoot ?? []);
    return [...within(root, selector), ...trees.flatMap((tree) => deepWithin(tree, selector))];
  }

  function announce(element, name, detail) {
    element.dispatchEvent(new CustomEvent(`kaireon:${name}`, { detail, bubbles: true }));
  }

  // The payload's text at a path such as "price.now". With no path, the payload itself or else the label.
  function textAt(decision, path) {
    const value = path
      ? (decision.payload?.[path] === undefined ? path.split(".") : [path]).reduce((within, name) => within?.[name], decision.payload)
      : (decision.payload ?? (decision.label || null));
    if (["string", "number", "boolean"].includes(typeof value)) return String(value);
    return value === null ? null : warn(`Offer ${decision.offerId} has no text at "${path}", so your own stays.`);
  }

  function hasProtocol(address, allowed) {
    try {
      return allowed.test(new URL(address, document.baseURI).protocol) || warn(`Refused the address ${address}`);
    } catch {
      return warn(`${address} is not an address.`);
    }
  }

  // `set` and `hide` return the steps that undo them, which are none if there was nothing to change.

  // Sets an attribute, or without a name a text node's value. Undoing leaves what the page has changed since.
  function set(node, name, value) {
    const get = () => (name ? node.getAttribute(name) : node.data);
    function put(text) {
      if (!name) node.data = text;
      else if (text === null) node.removeAttribute(name);
      else node.setAttribute(name, text);
    }
    const own = get();
    if (own === value) return [];
    put(value);
    return [() => get() === value && put(own)];
  }

  function hide({ style }) {
    const own = style.display;
    if (own === "none") return [];
    style.setProperty("display", "none", "important");
    return [() => (style.display = own)];
  }

  const isText = (node) => node.nodeType === Node.TEXT_NODE;
  const textNodes = ({ childNodes }) =>
    [...childNodes].flatMap((node) => (isText(node) ? node : node.matches?.(PART) ? [] : textNodes(node)));

  // For each data-kaireon-* attribute, the elements that it fits, and how it writes. None can inject script or markup.
  const FITS = { text: ":not(script, style, img)", href: "a", src: "img, picture", alt: "*", variant: "*" };
  const WRITERS = {
    // Removes no node, since a framework such as React fails if one of its own is gone.
    text(element, text, isAgain) {
      if (element.matches("input[type=submit], input[type=button]")) return set(element, "value", text);
      const isTranslated = element.querySelector("font[style*=vertical-align]"); // by the browser
      if (isAgain && (element.textContent === text || isTranslated)) return [];
      const first = [...element.childNodes].find(isText) ?? element.appendChild(new Text());
      const steps = textNodes(element).flatMap((node) => set(node, null, node === first ? text : ""));
      return [...steps, ...[...element.children].flatMap(hide)];
    },
    href(link, text, isAgain) {
      if (!hasProtocol(text, /^(https?|mailto|tel):$/)) return [];
      const isExtended = /^[?&]/.test(String(link.href).replace(new URL(text, document.baseURI), "")); // by analytics
      return isAgain && isExtended ? [] : set(link, "href", text);
    },
    src(element, text) {
      if (!text) return hide(element);
      if (!hasProtocol(text, /^(https?|data):$/)) return [];
      // A browser prefers any srcset to src.
      return within(element.closest("picture") ?? element, "source, img").flatMap((each) => [
        ...set(each, "srcset", null),
        ...(each.matches("img") ? set(each, "src", text) : []),
      ]);
    },
    alt: (element, text) => set(element, "alt", text),
    variant: (element, text) => set(element, "data-kaireon-value", text),
  };
  const PART = Object.keys(WRITERS)
    .map((name) => `[data-kaireon-${name}]`)
    .join();
  const WRITTEN = ["href", "src", "srcset", "alt", "value"];
  const partsOf = (slot) => within(slot, PART).filter((part) => part.closest(SLOT) === slot);

  function write(part, id, decision) {
    if (part.dataset.kaireonDrawn === id) return [];
    const isAgain = part.dataset.kaireonFilled === id;
    part.dataset.kaireonFilled = id;
    return Object.entries(WRITERS).flatMap(([name, writer]) => {
      const path = part.getAttribute(`data-kaireon-${name}`);
      if (path === null) return [];
      const text = part.matches(FITS[name])
        ? textAt(decision, path)
        : warn(`data-kaireon-${name} does nothing on <${part.localName}>.`);
      return text === null ? [] : writer(part, text, isAgain);
    });
  }

  function undo(slot) {
    for (const step of undoSteps.get(slot)?.reverse() ?? []) step();
    undoSteps.delete(slot);
    delete slot.dataset.kaireonOffer;
  }

  // Writes whatever the slot does not show, at first or after a change, and says whether the decision is new to it.
  function show(slot) {
    const id = slot.dataset.kaireonSlot;
    const state = served.get(id);
    if (!state) return false;
    const { decision } = state;
    if (!undoSteps.has(slot)) {
      undoSteps.set(slot, decision ? [] : hide(slot)); // a spare slot's own content could repeat an offer
      if (decision) watch(slot);
      changes.observe(slot, { subtree: true, characterData: true, attributeFilter: WRITTEN });
    }
    if (!decision) return false;
    const steps = partsOf(slot).flatMap((part) => write(part, id, decision));
    undoSteps.get(slot).push(...steps);
    const isNew = slot.dataset.kaireonOffer !== decision.offerId;
    // A page that answers each write with its own would freeze, so give up after 20 in ten seconds.
    if (steps.length && !isNew) state.writes = [...state.writes.filter((at) => at > Date.now() - 10000), Date.now()];
    if (state.writes.length > 20) {
      served.delete(id);
      undo(slot);
      return warn(`The page keeps overwriting offer ${decision.offerId}, so it is no longer shown or reported.`);
    }
    slot.dataset.kaireonOffer = decision.offerId;
    return isNew;
  }

  function showAll(root) {
    for (const host of within(root, "[data-kaireon-request]")) {
      const state = requests.get(host.dataset.kaireonRequest)?.state;
      if (state) host.dataset.kaireonState = state;
    }
    const slots = within(root, SLOT).filter(show);
    // What the page makes of a part when it is told of the offer, such as a formatted price, is the offer too.
    const contentOf = (part) => [part.textContent, part.href, part.src, part.alt, part.value].join();
    const written = slots.flatMap(partsOf).map((part) => [part, contentOf(part)]);
    for (const slot of slots) announce(slot, "served", { decision: served.get(slot.dataset.kaireonSlot)?.decision });
    for (const [part, content] of written) {
      if (contentOf(part) !== content) part.dataset.kaireonDrawn = part.dataset.kaireonFilled;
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
      undo(slot);
      delete slot.dataset.kaireonSlot;
    }
    delete host.dataset.kaireonRequest;
    delete host.dataset.kaireonState;
  }

  async function askFor(host, request, slotIds) {
    const { kaireon: model, kaireonList: list, kaireonAttributes, kaireonOffers } = host.dataset;
    const options = { attributes: jsonIn(kaireonAttributes), offerIds: jsonIn(kaireonOffers) };
    const call = () => (list ? recommend(list, { ...options, limit: slotIds.length }) : score(model, options));
    const reply = await (kaireonOffers && !options.offerIds ? null : call()); // unreadable offers allow none
    const decisions = reply && (list ? reply.decisions : [reply]);
    const stateOf = (decision) => ({ decision, sent: new Set(), writes: [] });
    if (decisions) slotIds.forEach((id, at) => served.set(id, stateOf(decisions[at])));
    else request.failedWith = keys;
    request.state = decisions ? "served" : "own";
    rootsOf(host).forEach(showAll);
  }

  // Beside children that have parts, one that has none is a heading, an arrow or the like.
  function slotsOfList(list) {
    const children = [...list.children].filter((child) => !child.matches("script, style, template"));
    const withParts = children.filter((child) => within(child, PART).length);
    return withParts.length ? withParts : children;
  }

  function fillOne(host) {
    const earlier = requestOf(host);
    if (earlier && (earlier.failedWith ?? keys) === keys) return earlier.answered;
    release(host);
    const slots = host.dataset.kaireonList ? slotsOfList(host) : [host];
    if (!slots.length) return;
    const id = (host.dataset.kaireonRequest = randomId());
    const request = { question: questionOf(host) };
    requests.set(id, request);
    rootsOf(host).forEach(follow);
    const slotIds = slots.map((slot, at) => (slot.dataset.kaireonSlot = `${id}-${at}`));
    return (request.answered = askFor(host, request, slotIds));
  }

  async function fill(root) {
    await Promise.all(deepWithin(root?.querySelectorAll ? root : document, HOST).map(fillOne));
  }

  // Follows what the page does to filled markup: it may clone a slot, write over it, or reuse it for something else.
  const changes = new MutationObserver((records) => {
    for (const { target } of records.filter(({ attributeName }) => attributeName?.startsWith("data-"))) {
      if (!target.dataset.kaireonRequest || requestOf(target)) continue;
      release(target);
      if (isAuto) fill(target);
    }
    const touched = records.flatMap(({ target, addedNodes }) => [
      (target.closest ? target : target.parentElement)?.closest(SLOT),
      ...addedNodes,
    ]);
    for (const node of new Set(touched)) if (node?.closest) showAll(node);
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

  // Whether an element is visible, and is more than a box around hidden ones.
  function showsAnything(element) {
    const hasText = [...element.childNodes].some((node) => isText(node) && node.data.trim());
    const drawsItself = hasText || !element.children.length || element.shadowRoot || element.matches("video, canvas");
    return !isHidden(element) && (drawsItself || [...element.children].some(showsAnything));
  }

  // Whether half of an element is in view, or half of as much as its window and the boxes that clip it can show.
  function isInView({ target, boundingClientRect: whole, intersectionRect: visible }) {
    if (hasNoBox(target)) return [...target.children].every(isHidden) && isTextInView(target);
    const clips = (element) => element.clientHeight && getComputedStyle(element).overflow !== "visible";
    const panels = ancestry(target).filter(clips);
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
      if (slot.dataset.kaireonSlot !== id || served.get(id)?.sent.has("impression")) return observer.disconnect();
      for (const entry of entries.filter((each) => each.isIntersecting || hasNoBox(each.target))) {
        const { target, boundingClientRect: box } = entry;
        if (!document.hidden && showsAnything(target) && isInView(entry)) {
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
  const UTILITY = "[type=reset], [role=tab], [role=switch], [role=checkbox], [type=password] + [type=button]";
  const MARKED = "[data-kaireon-outcome]";
  const INTERACTIVE = [CONTROL, FIELD, UTILITY, MARKED].join();
  const REFUSAL = new RegExp(
    "^(no|non|nein|nej|nee|nie|não|нет)([,.!]|$| (thank|danke|merci|gra[cz]i|ta[ck]|bedankt))|" +
      "^(don.t (show|ask)|continue without)|" +
      "^([x×✕✖✗╳⨯❌]|(close|dismiss|hide|skip|decline)( this| the)?" +
      "( ad| banner| offer| message| dialog| modal| popup| window)?|" +
      "cancel|not (now|today|interested)|(maybe |remind me )?later|schließen|später|fermer|cerrar|chiudi|fechar|" +
      "sluiten|stäng|zamknij|kapat|закрыть|إغلاق|閉じる|关闭|關閉|닫기)[\\s×✕.!\ufe0f]*$",
    "i",
  );
  const ASIDE_NAME =
    /\b(close(btn|button)?|dismiss|delete|xmark|times|(bi|lucide|icon)-x|prev(ious)?|next|pause)\b|[‹›❮❯]/i;
  const DRAG_PIXELS = 30;
  let pressed; // the latest pointerdown

  // The text that a visitor sees in a node, so without icon fonts and what is only for screen readers.
  function visibleText(node) {
    if (!node.matches) return isText(node) ? node.data : "";
    const { display, width, fontSize, fontFamily } = getComputedStyle(node);
    const isUnseen = display === "none" || width === "1px" || (fontSize === "0px" && !node.children.length);
    if (isUnseen || node.matches("title") || /^[^,]*(icon|symbol)/i.test(fontFamily)) return "";
    if (node.matches("img, input")) return node.alt || node.value || "";
    const children = node.assignedNodes?.({ flatten: true }) ?? (node.shadowRoot ?? node).childNodes;
    return [...children].map(visibleText).join("");
  }

  // A link to a place on the same page may just work a carousel or a dialog, so it needs something to show for it.
  function navigates(link, hasWords) {
    const address = link.getAttribute("href");
    if (!link.matches("a, area") || !address || /^(#!?$|javascript:)/.test(address)) return false;
    return address[0] !== "#" || (!link.matches("[role=button]") && (hasWords || link.querySelector("img")));
  }

  const isSubmit = (control) => control?.form && /submit|image/.test(control.type);

  // What an element is for. A "call" to action takes the offer, and an "aside" closes it or turns a carousel. A "mute"
  // one has no words, and a "mixed" one has words beside markup that suggests an aside.
  function purposeOf(element) {
    const isOffers = within(element, PART).length; // the offer's words never decide, or arms would be treated unalike
    const text = isOffers ? "offer" : visibleText(element).replace(/[×✕](?=\s*\S)/, "").trim();
    const hasWords = /[\p{L}\p{Sc}%]/u.test(text);
    const label = hasWords ? text : element.getAttribute("aria-label") || element.title || element.textContent.trim();
    if (REFUSAL.test(text) || REFUSAL.test(label)) return "aside";
    if (navigates(element, hasWords)) return "call";
    const markup = hasWords
      ? [element.getAttribute("class"), element.id, ...element.getAttributeNames()].join()
      : `${label.split(" ")[0]} ${element.outerHTML.replace(/(src|srcset|href|style|label|title)="[^"#]*/g, "")}`;
    const names = markup.replace(/([a-z])([A-Z])|_/g, "$1 $2");
    const isPromoted = /\b(primary|cta)\b/i.test(names) || /[\p{Sc}%]/u.test(text);
    if (hasWords) return ASIDE_NAME.test(names) && !isPromoted ? "mixed" : "call";
    if (isSubmit(element) && element.previousElementSibling?.matches("input")) return "call";
    return ASIDE_NAME.test(names) ? "aside" : "mute";
  }

  const looksClickable = (element) => element.onclick || getComputedStyle(element).cursor === "pointer";

  // Whether a control only serves its form or its widget, as one that shows a password does.
  function isUtility(control) {
    const isHelper = control.matches("input + [type=button]") && [...(control.form ?? [])].some(isSubmit);
    return isHelper || !control.matches(CONTROL) || control.matches(UTILITY);
  }

  // What a click is for this slot, if anything. `path` leads up from what was clicked, and `control` is on it.
  function outcomeOf(slot, path, control) {
    const inside = path.slice(0, path.indexOf(slot) + 1);
    const marked = inside.find((each) => each.matches(MARKED));
    const nearest = inside.find((each) => each.matches(INTERACTIVE)) ?? slot;
    const outcome = marked ? marked.dataset.kaireonOutcome : "click";
    if (marked === nearest && marked !== slot) return outcome;
    const others = deepWithin(slot, INTERACTIVE).filter((each) => each !== slot && !inside.includes(each));
    const isRival = (each) => !isUtility(each) && !isHidden(each) && purposeOf(each) !== "aside";
    const hasRival = others.filter((each) => !each.matches("[data-kaireon-outcome=dismiss]")).some(isRival);
    // A cross need not be a button, and can be anywhere in a card.
    const isCard = nearest === slot || within(nearest, PART).length;
    const below = isCard ? inside.slice(0, inside.indexOf(nearest)) : [];
    let isAside = below.some((each) => !within(each, PART).length && /aside|mixed/.test(purposeOf(each)));
    if (nearest !== slot) {
      if (isUtility(nearest)) return null;
      // Where it is not plain what a control is for, it counts only if there is nothing else to click.
      const purpose = purposeOf(nearest);
      isAside ||= purpose === "aside" || (purpose !== "call" && (hasRival || looksClickable(slot)));
    }
    if (isAside) return marked && marked !== slot && purposeOf(marked) !== "call" && outcome;
    return (marked || control || !others.length || (!hasRival && inside.some(looksClickable))) && outcome;
  }

  // A dialog's backdrop is outside its box, and an overlay's box is the whole window.
  function isOnBackdrop(element, { clientX: x, clientY: y }) {
    const { left, right, top, bottom, width, height } = element.getBoundingClientRect();
    const { clientWidth, clientHeight } = document.documentElement;
    const coversWindow = width >= clientWidth && height >= Math.min(clientHeight, innerHeight);
    const isOutside = x < left || x > right || y < top || y > bottom;
    return getComputedStyle(element).position === "fixed" && (coversWindow || isOutside);
  }

  // Whether the visitor meant to use `control`, or to click where there is none.
  function isActivation(event, control) {
    const { type, key, button, detail, clientX, clientY } = event;
    if (control?.matches(":disabled, [aria-disabled=true]")) return false;
    // The browser will not send this form. Waiting for `submit` would miss the pages that send it on the click.
    const isValidated = isSubmit(control) && !control.formNoValidate;
    if (isValidated && control.form.matches(":invalid:not([novalidate])")) return false;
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
    if (isByPointer && !control && isOnBackdrop(event.composedPath()[0], event)) return false;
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
