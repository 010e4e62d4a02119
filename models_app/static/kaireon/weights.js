// Shows each arm's share of a fixed split while its weight is typed.

const weights = [...document.querySelectorAll("[data-weight]")];

function show() {
  const isValid = weights.every((field) => field.validity.valid);
  const total = weights.reduce((sum, field) => sum + field.valueAsNumber, 0);
  for (const field of weights) {
    const share = total ? field.valueAsNumber / total : 1 / weights.length;
    const help = document.getElementById(`${field.id}_helptext`);
    help.textContent = isValid ? `${(100 * share).toFixed(1)}% of the split` : "Every weight must be 0 or more";
  }
}

for (const field of weights) field.addEventListener("input", show);
