// Shows a field only while the choice that it belongs to is selected.

for (const part of document.querySelectorAll("[data-when]")) {
  const choice = part.closest("form").elements[part.dataset.when];
  const input = part.querySelector("input, select");
  const update = () => (part.hidden = !part.dataset.is.split(" ").includes(choice.value));
  choice.addEventListener("change", update);
  // A browser will not send a form with a bad value, and cannot point at one that is hidden.
  input.addEventListener("invalid", () => (part.hidden = false));
  if (!input.ariaInvalid) update();
}
