// Keeps dependent defaults in step on a model's form, since the form saves exactly what it shows.

const fields = document.getElementById("id_reward_type").form.elements;

// Calls `follow(before, now)` whenever what `read` gives has changed.
function watch(watched, read, follow) {
  let before = read();
  for (const field of watched) {
    field.addEventListener("input", () => {
      const now = read();
      if (now !== before) follow(before, now);
      before = now;
    });
  }
}

function set(field, value) {
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

// A duration is a number and a unit, in two fields. Here it is one text, such as "7 days".
const partsOf = (name) => [fields[name], fields[`${name}_unit`]];
const duration = (name) => partsOf(name).map((part) => part.value).join(" ");
const setDuration = (name, text) => partsOf(name).forEach((part, at) => set(part, text.split(" ")[at]));

// 1 is an optimistic start for a rate, but not for an amount.
watch([fields.reward_type], () => fields.reward_type.value, (_, type) => {
  const start = fields.initial_value;
  if (type === "continuous" && Number(start.value) === 1) start.value = "";
  else if (type === "binary" && start.value === "") start.value = "1.0";
});

if (fields.goal) {
  const { offers, auto_add_arms: addArms } = fields;

  for (const field of [addArms, fields.model_type]) {
    field.addEventListener("input", () => (field.dataset.chosen = "yes"));
  }

  watch([offers], () => offers.value.trim() === "", (_, none) => {
    if (!addArms.dataset.chosen) addArms.checked = none;
  });

  // As in the API, a setting that only epsilon-greedy reads asks for that policy.
  for (const field of [fields.epsilon, fields.decay_rate, fields.initial_value]) {
    field.addEventListener("input", () => {
      if (!fields.model_type.dataset.chosen) fields.model_type.value = "epsilon_greedy";
    });
  }

  watch(partsOf("attribution_seconds"), () => duration("attribution_seconds"), (before, now) => {
    if (fields.goal.value !== "click" && duration("sticky_seconds") === before) setDuration("sticky_seconds", now);
  });

  for (const choice of fields.goal) {
    choice.addEventListener("input", () => {
      const fills = JSON.parse(choice.dataset.fills)[choice.value];
      set(fields.reward_type, fills.reward_type);
      set(fields.outcome_rewards, fills.outcome_rewards);
      const sticky = fills.sticky_seconds;
      setDuration("sticky_seconds", parseFloat(sticky) ? duration("attribution_seconds") : sticky);
      fields["initial-goal"].value = choice.value; // tells the server that the form shows this goal
    });
  }
}
