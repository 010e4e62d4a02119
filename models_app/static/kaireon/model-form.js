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

// The browser cannot point at an invalid cell in a metric's row while the row is closed.
fields.reward_type.form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);

// A challenger's setting is shown only if its policy reads it, or if it holds something to correct.
const challengers = [...fields].filter((field) => "readBy" in field.dataset);
const isRead = (field) => fields.challenger.value && field.dataset.readBy.split(" ").includes(fields.challenger.value);

function showChallengers() {
  for (const field of challengers) {
    const needsCare = field.ariaInvalid || field.value !== field.defaultValue;
    field.closest(".field, .form-row").hidden = !isRead(field) && !needsCare;
  }
}
fields.challenger.addEventListener("input", showChallengers);
showChallengers();

// Hands the policy that was chosen for the model, and its settings, to the challenger.
document.getElementById("try-policy")?.addEventListener("click", () => {
  const saved = (field) => fields[`initial-${field.name}`].value;
  const pairs = challengers.map((field) => [fields[field.name.replace("challenger_", "")], field]);
  const own = [fields.model_type, ...pairs.map(([field]) => field)];
  if (own.every((field) => field.value === saved(field))) return;
  fields.challenger.value = fields.model_type.value;
  for (const [from, to] of pairs) to.value = isRead(to) ? from.value : saved(to);
  for (const field of own) set(field, saved(field));
  showChallengers();
});

if (fields.goal) {
  const { offers, factors, auto_add_arms: addArms, model_type: policy } = fields;
  const goalsMetric = document.getElementById("metric-goal");
  const fillsNow = () => JSON.parse(fields.goal[0].dataset.fills)[fields.goal.value];
  let policyIsChosen = false;

  // The goal's metric is the objective, under the policies that follow one.
  function weighGoal() {
    const follows = policy[0].dataset.followObjectives.split(" ").includes(policy.value);
    fields["metric-goal-weight"].value = follows ? fillsNow()["metric-goal-weight"] : "";
  }

  addArms.addEventListener("input", () => (addArms.dataset.chosen = "yes"));
  for (const choice of policy) {
    choice.addEventListener("click", () => {
      policyIsChosen = true;
      weighGoal();
    });
  }

  document.getElementById("plan")?.addEventListener("htmx:configRequest", ({ detail }) => {
    const typed = new Set(offers.value.split("\n").map((line) => line.trim()).filter(Boolean));
    detail.parameters.offers = typed.size + Number(factors.dataset.combinations ?? 0);
    detail.parameters.policy = policy.value;
  });

  watch([offers, factors], () => `${offers.value}${factors.value}`.trim() === "", (_, none) => {
    if (!addArms.dataset.chosen) addArms.checked = none;
  });

  // As in the API, a setting that only epsilon-greedy reads asks for that policy.
  for (const field of [fields.epsilon, fields.decay_rate, fields.initial_value]) {
    field.addEventListener("input", () => {
      if (policyIsChosen) return;
      policy.value = "epsilon_greedy";
      weighGoal();
    });
  }

  watch(partsOf("attribution_seconds"), () => duration("attribution_seconds"), (before, now) => {
    if (parseFloat(fillsNow().sticky_seconds) && duration("sticky_seconds") === before) setDuration("sticky_seconds", now);
  });

  for (const choice of fields.goal) {
    choice.addEventListener("input", () => {
      const fills = fillsNow();
      for (const cell of goalsMetric.querySelectorAll("[name]")) cell.value = fills[cell.name];
      goalsMetric.open = Boolean(fills["metric-goal-name"]);
      goalsMetric.hidden = !goalsMetric.open;
      weighGoal();
      set(fields.reward_type, fills.reward_type);
      set(fields.outcome_rewards, fills.outcome_rewards);
      const sticky = fills.sticky_seconds;
      setDuration("sticky_seconds", parseFloat(sticky) ? duration("attribution_seconds") : sticky);
      fields["initial-goal"].value = choice.value; // tells the server that the form shows this goal
    });
  }
}
