// Tells the example shop's visitor where their click went. A real shop needs none of this.

document.addEventListener("kaireon:reported", ({ target, detail: { decision, outcome } }) => {
  if (outcome !== "click") return;
  const { kaireon, kaireonList } = target.closest("[data-kaireon], [data-kaireon-list]").dataset;
  const [text, link] = document.getElementById("clicked").children;
  text.textContent = `Your click on “${decision.label || decision.offerId}” was recorded.`;
  link.href = `/models/${kaireon ?? kaireonList}/receipts/`;
  link.hidden = false;
});
