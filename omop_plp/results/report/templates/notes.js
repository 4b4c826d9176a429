// The words at the top of a model's page.
const MODEL_NOTES = JSON.parse(document.getElementById("model-notes").textContent);

function describe(page, model, note) {
  const problem = PROBLEMS.find((one) => PARTS.every((part) => one[part] === model[part]));
  const size = model.training_rows == null ? "" : `, from ${figureOf(model, "training_rows", "count")} rows with ${figureOf(model, "training_events", "count") ?? "few"} events`;
  page.querySelector(".question").append(problem.question);
  page.querySelector(".setting").append(problem.setting);
  page.querySelector(".development").append(`${note.origin}${size}. Covariates used: ${NUMBERS.count(model.covariates)}. ${note.remarks} ${note.sampling}`.replace(/ +/g, " ").trim());
  if (note.doubts) page.querySelector(".take-care").append(make("span", { className: "flag" }, "Take care:"), ` ${note.doubts}.`);
  if (problem.horizon) for (const place of page.querySelectorAll("[data-horizon]")) place.append(" ", make("small", {}, `for the outcome ${problem.horizon}`));
}
