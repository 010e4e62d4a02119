// What every page does: menus that close, and buttons that copy.

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu === except;
}

async function copy(button) {
  const source = button.closest(".copyable").querySelector("pre");
  getSelection().selectAllChildren(source);
  // Browsers offer the clipboard only on HTTPS and localhost. Elsewhere the text stays selected.
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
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
