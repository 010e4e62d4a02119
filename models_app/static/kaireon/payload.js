// Edits a payload as fields or as JSON, with a preview. The JSON box is what the form posts.
// Everything from a payload is written as text, so markup and links in it do nothing here.

import { asText, button, isExact, isObject, kindOf, make, parse, readValue } from "./editors.js";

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
    const row = make(
      "div",
      { className: "payload-row" },
      make("input", { type: "text", value: name, placeholder: "Name, such as title", ariaLabel: "Field name" }),
      make("textarea", { value: asText(value), rows: 1, placeholder: "Value", ariaLabel: "Field value" }),
      kindOf(value),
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
      const isBlank = !name.value && !text.value;
      const value = readValue(text, kind, isBlank);
      const misnamed = !name.value ? "Give it a name." : entries.has(name.value) ? "Another field has this name." : "";
      name.setCustomValidity(isBlank ? "" : misnamed);
      if (!misnamed && value !== undefined) entries.set(name.value, value);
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
