// What the editors of a payload and of a layout share.

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const button = (text, onclick) => make("button", { type: "button", className: "button small", onclick }, text);
export const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// The value, or undefined if the text is not JSON.
export function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

// Whether every number in a value is small enough for JavaScript to hold. An editor would round others.
export function isExact(value) {
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  return value === null || typeof value !== "object" || Object.values(value).every(isExact);
}

// A choice of how a value's box is read: as text, or as JSON.
export function kindOf(value) {
  const kind = make("select", { ariaLabel: "Kind of value" }, new Option("Text"), new Option("JSON"));
  kind.value = typeof value === "string" ? "Text" : "JSON";
  return kind;
}

// The value in a box, or undefined if it cannot be read. The box is then invalid, unless it is unused.
export function readValue(box, kind, isUnused) {
  const value = kind.value === "Text" ? box.value : parse(box.value);
  const isRead = value !== undefined && isExact(value);
  box.setCustomValidity(isRead || isUnused ? "" : 'Write JSON, such as 12, true or ["a"], or choose Text.');
  return isRead ? value : undefined;
}
