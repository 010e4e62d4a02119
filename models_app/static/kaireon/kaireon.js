// What every page does: menus that close, and buttons that copy.

import "./zone.js";

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu === except;
}

function withFormatting(element) {
  // The plain text follows the layout, and a phone stacks a table's cells.
  const stacked = element.querySelectorAll(".stacked");
  for (const table of stacked) table.classList.remove("stacked");
  const forms = Object.entries({ "text/html": element.innerHTML, "text/plain": element.innerText });
  for (const table of stacked) table.classList.add("stacked");
  return new ClipboardItem(Object.fromEntries(forms.map(([type, text]) => [type, new Blob([text], { type })])));
}

async function copy(button) {
  // A button that names an element copies it with its formatting, so that a table stays a table.
  const formatted = document.getElementById(button.dataset.copy);
  const source = formatted ?? button.closest(".copyable").querySelector("pre");
  const label = (button.dataset.label ??= button.textContent);
  getSelection().selectAllChildren(source);
  // Browsers offer the clipboard only on HTTPS and localhost. Elsewhere the text stays selected.
  try {
    if (formatted) await navigator.clipboard.write([withFormatting(source)]);
    else await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = label), 2000);
}

document.addEventListener("click", ({ target }) => {
  closeMenus(target.closest(".menu"));
  if (target.matches("[data-copy]")) copy(target);
});

document.addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape") return;
  target.closest(".menu")?.querySelector("summary").focus();
  closeMenus();
});
