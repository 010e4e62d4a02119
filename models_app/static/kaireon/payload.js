// Edits a payload as fields or as JSON, with a preview. The JSON box is what the form posts.
// Everything from a payload is written as text, so markup and links in it do nothing here.

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const button = (text, onclick) => make("button", { type: "button", className: "button small", onclick }, text);
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// The value, or undefined if the text is not JSON.
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

// Whether every number in a value is small enough for JavaScript to hold. The Fields view would round others.
function isExact(value) {
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  return value === null || typeof value !== "object" || Object.values(value).every(isExact);
}

class PayloadEditor {
  constructor(box) {
    this.box = box;
    this.rows = make("div", { className: "payload-rows" });
    const add = button("Add a field", () => this.addRow("", "").querySelector("input").focus());
    this.fields = make("div", { className: "payload-fields" }, this.rows, add);
    this.asFields = button("Fields", () => this.showFields());
    this.asJson = button("JSON", () => this.showJson());
    this.note = make("span", { className: "help", role: "status" });
    this.preview = make("div", { className: "payload-preview", role: "group", ariaLabel: "Preview" });
    const editor = make("div", { className: "payload" });
    box.replaceWith(editor);
    const views = make("div", { className: "payload-views" }, this.asFields, this.asJson, this.note);
    editor.append(views, this.fields, box, this.preview);
    this.fields.addEventListener("input", () => this.readFields());
    box.addEventListener("input", () => this.showPreview());
    this.show(false);
    this.showFields();
    this.showPreview();
  }

  get payload() {
    return this.box.value.trim() ? parse(this.box.value) : {};
  }

  show(fields) {
    this.fields.hidden = !fields;
    this.box.hidden = fields;
    this.asFields.ariaPressed = fields;
    this.asJson.ariaPressed = !fields;
    this.note.textContent = "";
  }

  showFields() {
    if (!this.fields.hidden) return;
    const payload = this.payload;
    if (!isObject(payload) || !isExact(payload)) {
      this.note.textContent = isObject(payload) ? "It has a number too long for fields." : "Fields need a JSON object.";
      return;
    }
    const entries = Object.entries(payload);
    for (const [name, value] of entries.length ? entries : [["", ""]]) this.addRow(name, value);
    this.show(true);
  }

  showJson() {
    // Stay in the Fields view while a field is invalid: it is not in the JSON yet, and would be lost.
    if (![...this.rows.querySelectorAll("input, textarea")].every((each) => each.reportValidity())) return;
    this.rows.replaceChildren();
    this.show(false);
  }

  addRow(name, value) {
    const kind = make("select", { ariaLabel: "Kind of value" }, new Option("Text"), new Option("JSON"));
    kind.value = typeof value === "string" ? "Text" : "JSON";
    const row = make(
      "div",
      { className: "payload-row" },
      make("input", { type: "text", value: name, placeholder: "Name, such as title", ariaLabel: "Field name" }),
      make("textarea", { value: asText(value), rows: 1, placeholder: "Value", ariaLabel: "Field value" }),
      kind,
      button("Remove", () => {
        row.remove();
        this.readFields();
      }),
    );
    this.rows.append(row);
    return row;
  }

  readFields() {
    const entries = new Map();
    for (const row of this.rows.children) {
      const [name, text, kind] = row.children;
      const value = kind.value === "Text" ? text.value : parse(text.value);
      const isBlank = !name.value && !text.value;
      const misnamed = !name.value ? "Give it a name." : entries.has(name.value) ? "Another field has this name." : "";
      const unreadable = value === undefined || !isExact(value);
      name.setCustomValidity(isBlank ? "" : misnamed);
      text.setCustomValidity(unreadable && !isBlank ? 'Write JSON, such as 12, true or ["a"], or choose Text.' : "");
      if (!misnamed && !unreadable) entries.set(name.value, value);
    }
    this.box.value = entries.size ? JSON.stringify(Object.fromEntries(entries), null, 2) : "";
    this.showPreview();
  }

  showPreview() {
    const payload = this.payload;
    let content;
    if (payload === undefined) content = make("p", { className: "help" }, "This is not JSON yet.");
    else if (!this.box.value.trim()) content = make("p", { className: "help" }, "No payload.");
    else if (!isObject(payload) || !isExact(payload)) content = make("p", {}, isExact(payload) ? asText(payload) : this.box.value);
    else {
      const lines = Object.entries(payload).flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, asText(value))]);
      content = make("dl", {}, ...lines);
    }
    this.preview.replaceChildren(make("strong", {}, "Preview"), content);
  }
}

for (const box of document.querySelectorAll("textarea[data-payload]")) new PayloadEditor(box);
