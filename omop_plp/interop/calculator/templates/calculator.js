"use strict";
const MODEL = JSON.parse(document.getElementById("model").textContent);
const form = document.querySelector("form"), fields = [...form.querySelectorAll("input, select")];

// What each kind of term multiplies its coefficient by.
const TERMS = {
  value: (value) => value,
  has_value: (value, at, isKnown) => Number(isKnown),
  cube: (value, at) => Math.max(value - at, 0) ** 3,
  at_least: (value, at) => Number(value >= at),
  below: (value, at) => Number(value < at),
  log: (value, at) => Math.log(value - at),
  power: (value, at, isKnown, power) => (value - at) ** power,
};
const LINKS = {
  logistic: (sum) => 1 / (1 + Math.exp(-sum)),
  cumulative_hazard: (sum) => -Math.expm1(-Math.exp(sum)),
  // Rounding error must not take a sum below its row. A sum below the first row has no risk.
  table: (sum) => MODEL.risk_from.findLast(([start]) => sum + 1e-9 >= start)?.[1],
};

// A comma may be the decimal mark, unless it could also separate thousands.
function parsed(text) {
  const plain = text.trim().replace("−", "-");
  const isNumber = /^[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?$/i.test(plain) && !/^[-+]?[1-9]\d{0,2},\d{3}$/.test(plain);
  return isNumber ? Number(plain.replace(",", ".")) : NaN;
}

// Returns the covariates that an answer sets, or else why it gives no risk, or that it is still needed.
function answerOf(question, field) {
  const each = (value) => Object.fromEntries(question.covariates.map((id) => [id, value]));
  if (question.kind === "flag") return { values: field.checked ? each(1) : {} };
  if (!field.value.trim()) return question.if_blank === null ? { isNeeded: true } : { isBlank: true };
  if (question.kind === "choice") return question.options[field.value];
  const value = parsed(field.value);
  if (!Number.isFinite(value)) return { refusal: `Write ${question.label} as a number, such as 1200 or 1.5` };
  const broken = question.limits.find(([lowest, highest]) => value < lowest || value > highest);
  if (broken) return { refusal: broken[2] };
  const bands = Object.entries(question.bands).filter(([, [first, end]]) => value >= first && value < end);
  return { values: { ...each(value), ...Object.fromEntries(bands.map(([id]) => [id, 1])) } };
}

function riskOf(values) {
  let sum = MODEL.intercept, total = 0;
  for (const term of MODEL.terms) {
    const value = Math.min(Math.max(values[term.id] ?? term.if_missing, term.floor ?? -Infinity), term.ceiling ?? Infinity);
    const amount = TERMS[term.kind](value, term.at, term.id in values, term.power);
    if (!Number.isFinite(amount)) return {};
    sum += term.coefficient * amount;
    total += (term.points ?? 0) * amount;
  }
  return total in MODEL.risk_by_total ? { risk: MODEL.risk_by_total[total], total } : { risk: LINKS[MODEL.link](sum) };
}

function percent(risk) {
  if (risk < 0.0001 || risk > 0.999) return risk < 0.5 ? "<0.01%" : ">99.9%";
  return `${(100 * risk).toFixed(risk >= 0.01 ? 1 : 2)}%`;
}

function show() {
  const answers = MODEL.questions.map((question, place) => answerOf(question, fields[place]));
  const named = (trait) => MODEL.questions.filter((_, place) => answers[place][trait]).map((one) => one.label.split(" relative to index: ").pop()).join("; ");
  answers.forEach((answer, place) => fields[place].setAttribute("aria-invalid", Boolean(answer.refusal)));
  const reasons = answers.filter((answer) => answer.refusal).map((answer) => `${answer.refusal}.`);
  if (named("isNeeded")) reasons.push(`Still needed: ${named("isNeeded")}.`);
  const { risk, total } = reasons.length ? {} : riskOf(Object.assign({}, ...answers.map((answer) => answer.values)));
  const hasRisk = Number.isFinite(risk), shownTotal = String(total).replace("-", "−");
  document.getElementById("risk").textContent = hasRisk ? `Risk ${percent(risk)}` : "No estimate";
  document.getElementById("risk").dataset.risk = hasRisk ? risk : "";
  document.getElementById("total").textContent = total === undefined ? "" : `${shownTotal} ${Math.abs(total) === 1 ? "point" : "points"}`;
  document.getElementById("remarks").textContent = reasons.join(" ") || (named("isBlank") && `Left blank: ${named("isBlank")}.`);
  for (const cell of document.querySelectorAll("#risks li")) cell.setAttribute("aria-current", cell.firstChild.textContent === shownTotal);
  document.getElementById("calculator").classList.toggle("used", fields.some((field) => (field.type === "checkbox" ? field.checked : field.value)));
}

form.addEventListener("input", show);
form.addEventListener("submit", (event) => event.preventDefault());
// The fields are cleared only after the event.
form.addEventListener("reset", () => setTimeout(show));
addEventListener("pageshow", show);
show();
