// Each suggested attribute name is a button that adds it to the field, or takes it out again.

const field = document.getElementById("id_personalize_by");
const buttons = document.querySelectorAll("[data-suggests]");
const lines = () => field.value.split("\n").map((line) => line.trim()).filter(Boolean);

function show() {
  for (const button of buttons) button.ariaPressed = lines().includes(button.dataset.suggests);
}

for (const button of buttons) {
  button.addEventListener("click", () => {
    const name = button.dataset.suggests;
    const others = lines().filter((line) => line !== name);
    field.value = (lines().includes(name) ? others : [...others, name]).join("\n");
    show();
  });
}
field.addEventListener("input", show);
show();
