// Keeps dependent defaults in step on a model's form, since the form saves exactly what it shows.

const fields = document.getElementById("id_reward_type").form.elements;

// Calls `follow(before, now)` whenever what `read` gives has changed.
function watch(field, read, follow) {
  let before = read();
  field.addEventListener("input", () => {
    const now = read();
    if (now !== before) follow(before, now);
    before = now;
  });
}

function set(field, value) {
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

// 1 is an optimistic start for a rate, but not for an amount.
watch(fields.reward_type, () => fields.reward_type.value, (_, type) => {
  const start = fields.initial_value;
  if (type === "continuous" && Number(start.value) === 1) start.value = "";
  else if (type === "binary" && start.value === "") start.value = "1.0";
});

if (fields.goal) {
  const { offers, auto_add_arms: addArms, attribution_seconds: attribution, sticky_seconds: sticky } = fields;

  for (const field of [addArms, fields.model_type]) {
    field.addEventListener("input", () => (field.dataset.chosen = "yes"));
  }

  watch(offers, () => offers.value.trim() === "", (_, none) => {
    if (!addArms.dataset.chosen) addArms.checked = none;
  });

  // As in the API, a setting that only epsilon-greedy reads asks for that policy.
  for (const field of [fields.epsilon, fields.decay_rate, fields.initial_value]) {
    field.addEventListener("input", () => {
      if (!fields.model_type.dataset.chosen) fields.model_type.value = "epsilon_greedy";
    });
  }

  watch(attribution, () => attribution.value, (before, now) => {
    if (fields.goal.value !== "click" && sticky.value === before) sticky.value = now;
  });

  for (const choice of fields.goal) {
    choice.addEventListener("input", () => {
      const fills = JSON.parse(choice.dataset.fills)[choice.value];
      set(fields.reward_type, fills.reward_type);
      set(fields.outcome_rewards, fills.outcome_rewards);
      set(sticky, Number(fills.sticky_seconds) ? attribution.value : fills.sticky_seconds);
      fields["initial-goal"].value = choice.value; // tells the server that the form shows this goal
    });
  }
}
