// Types for kaireon.js. Save this file anywhere in a TypeScript project.

declare namespace Kaireon {
  type Json = string | number | boolean | null | Json[] | { [name: string]: Json };
  type Attributes = Record<string, Json>;

  /** Each can also be given on the script's tag, as in data-customer-id="c-17" or data-anonymous-id="off". */
  interface Settings {
    /** A browser key. */
    key: string;
    /** Milliseconds to wait before the page keeps its own content (1500). */
    timeout: number;
    /** Your own id for the visitor, in place of the anonymous one. */
    customerId: string | null;
    /** Whether to use the browser's storage, for a random id (true). False here, unlike on the tag, deletes the id. */
    anonymousId: boolean;
    /** Sent with every score and list. A request's own are merged over them. */
    attributes: Attributes;
  }

  interface ScoreOptions {
    /** For this call only. Null sends none. */
    customerId?: string | null;
    offerIds?: string[];
    attributes?: Attributes;
    idempotencyKey?: string;
    timeout?: number;
  }

  interface RecommendOptions extends ScoreOptions {
    /** How many slots (5). */
    limit?: number;
    excludeOffers?: string[];
  }

  interface Decision<Payload = Json> {
    recommendationId: string;
    offerId: string;
    label: string;
    payload: Payload | null;
    /** Whether the visitor is in the model's control group. */
    holdout?: boolean | null;
  }

  interface RankedList<Payload = Json> {
    recommendationId: string;
    decisions: (Decision<Payload> & { rank: number })[];
  }

  /** No call rejects. A failure or a timeout gives null or false, and a warning in the console. */
  interface Api {
    configure(changes: Partial<Settings>): void;
    /** The id that is sent, so that your server can report a purchase under it. */
    customerId(): string | null;
    score<Payload = Json>(model: string, options?: ScoreOptions): Promise<Decision<Payload> | null>;
    recommend<Payload = Json>(model: string, options?: RecommendOptions): Promise<RankedList<Payload> | null>;
    /**
     * Reports one of the model's beaconOutcomes (click), and says whether it was accepted within the timeout.
     * After an outage it is sent again, also once the timeout has passed.
     */
    report(decision: { recommendationId: string } | string | null, outcome?: string): Promise<boolean>;
    /**
     * Fills each new or changed data-kaireon and data-kaireon-list element under `root`, also in open shadow trees.
     * Changing an element's model, attributes or offers gets it a new decision. A list's spare slots are hidden.
     * A part that names no field gets a plain-text payload, or else the label. An empty src hides the image.
     * An href must be relative, http, https, mailto or tel, and a src relative, http, https or data.
     * Leave the script's own attributes in place: data-kaireon-request, -slot, -filled and -drawn.
     */
    fill(root?: Document | Element | ShadowRoot): Promise<void>;
  }
}

declare var kaireon: Kaireon.Api;

/** Both are fired on the filled element, and bubble. */
interface GlobalEventHandlersEventMap {
  "kaireon:served": CustomEvent<{ decision: Kaireon.Decision }>;
  "kaireon:reported": CustomEvent<{ decision: Kaireon.Decision; outcome: string }>;
}
