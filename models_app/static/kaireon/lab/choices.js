// Shows a field only while the choice that it belongs to is selected.

for (const part of document.querySelectorAll("[data-when]")) {
  const choice = part.closest("form").elements[part.dataset.when];
  const input = part.querySelector("input, select");
  const update = () => (part.hidden = !part.dataset.is.split(" ").includes(choice.value));
  choice.addEventListener("change", update);
  // Unhide an invalid field: the browser blocks the form, and cannot show an error on a hidden one.
  input.addEventListener("invalid", () => (part.hidden = false));
  if (!input.ariaInvalid) update();
}
