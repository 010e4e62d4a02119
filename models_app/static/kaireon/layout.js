// Edits a layout's parts, with a row for each value. The hidden JSON box is what the form posts.

import { asText, button, isExact, isObject, kindOf, make, parse, readValue } from "./editors.js";

const counted = (count) => `${count.toLocaleString("en")} combination${count === 1 ? "" : "s"}`;
const keyOf = (text) => text.trim().toLowerCase();

class LayoutEditor {
  constructor(box, factors) {
    this.box = box;
    this.parts = make("div", { className: "layout-parts" });
    this.count = make("strong", { role: "status" });
    this.originals = new WeakMap(); // by row: the value as it came, until the row is edited
    const stored = parse(box.form.elements[`initial-${box.name}`]?.value || "{}") ?? {};
    const add = button("Add a part", () => this.addPart("", [undefined, undefined]).querySelector("input").focus());
    box.after(make("div", { className: "layout" }, this.parts, make("div", { className: "layout-foot" }, add, this.count)));
    box.style.display = "none";
    for (const [name, values] of Object.entries(factors)) this.addPart(name, values, stored[name]);
    this.parts.addEventListener("input", () => this.read());
    this.read();
  }

  remover(text, find) {
    return button(text, () => {
      find().remove();
      this.read();
    });
  }

  addPart(name, values, stored) {
    const idOf = (value) => (isObject(value) ? value.id : value);
    const storedIds = Array.isArray(stored) ? stored.map(idOf) : [];
    const rows = make("div", { className: "layout-values" });
    const heading = make("input", { type: "text", value: name, placeholder: "Part, such as headline", ariaLabel: "Part" });
    const part = make(
      "div",
      { className: "layout-part" },
      make("div", { className: "layout-head" }, heading, this.remover("Drop the part", () => part)),
      rows,
      button("Add a value", () => this.addValue(rows).querySelector("input").focus()),
    );
    for (const value of values) this.addValue(rows, value, storedIds.includes(idOf(value)));
    this.parts.append(part);
    return part;
  }

  // A stored value's name is fixed, since what was learned goes by it.
  addValue(rows, value, isStored = false) {
    const { id = "", content = "" } = isObject(value) ? value : { id: value };
    const row = make(
      "div",
      { className: "layout-value" },
      make("input", { type: "text", value: asText(id), readOnly: isStored, placeholder: "Short name", ariaLabel: "Value" }),
      make("textarea", { value: asText(content), rows: 1, placeholder: "Text or address, if not its name", ariaLabel: "Content" }),
      kindOf(content),
      this.remover("Drop", () => row),
    );
    // Empty content is shown as JSON, since a blank box stands for the value's name.
    if (value?.content === "") [row.children[1].value, row.children[2].value] = ['""', "JSON"];
    this.originals.set(row, id);
    rows.append(row);
    return row;
  }

  readValues(part) {
    const values = new Map();
    for (const row of part.querySelectorAll(".layout-value")) {
      const [name, text, kind] = row.children;
      const original = this.originals.get(row);
      const id = name.readOnly || name.value === asText(original) ? original : name.value; // a number stays a number
      const content = readValue(text, kind, !text.value);
      const key = keyOf(name.value);
      name.setCustomValidity(
        !key && text.value ? "Give it a short name." : values.has(key) ? "Another value has this name." : "",
      );
      if (key) values.set(key, text.value ? { id, content } : id);
    }
    return [...values.values()];
  }

  read() {
    const factors = new Map();
    for (const part of this.parts.children) {
      const name = part.querySelector("input");
      const values = this.readValues(part);
      const key = keyOf(name.value);
      let problem = factors.has(key) ? "Another part has this name." : "";
      if (!key && values.length) problem = "Give the part a name.";
      if (key && !values.length) problem = "Give the part a value, or drop it.";
      name.setCustomValidity(problem);
      if (values.length && !factors.has(key)) factors.set(key, [name.value, values]);
    }
    // Written by hand, since an object would put names such as "2" first.
    const entries = [...factors.values()].map((entry) => entry.map((each) => JSON.stringify(each)).join(":"));
    this.box.value = entries.length ? `{${entries.join()}}` : "";
    this.showCount([...factors.values()].map(([, values]) => values.length));
    this.box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  showCount(sizes) {
    const count = sizes.length && sizes.reduce((product, size) => product * size);
    const most = Number(this.box.dataset.factors);
    const product = sizes.length > 1 ? `${sizes.join(" × ")} = ` : "";
    const limit = count > most ? `. The most is ${most.toLocaleString("en")}.` : "";
    this.count.textContent = count ? `${product}${counted(count)}${limit}` : "";
    this.count.className = limit && "too-many";
    this.box.dataset.combinations = count;
  }
}

// What rows cannot show exactly stays as JSON.
for (const box of document.querySelectorAll("textarea[data-factors]")) {
  const factors = parse(box.value.trim() || "{}");
  if (isObject(factors) && isExact(factors) && Object.values(factors).every(Array.isArray)) new LayoutEditor(box, factors);
}
