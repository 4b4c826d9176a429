// Filling tables, and making one model's page.
const METRICS = {
  auroc: "AUROC", harrell_c: "Harrell’s C", uno_c: "Uno’s C", auprc: "AUPRC", event_rate: "Event rate", max_f1: "Maximum F1", observed_expected: "Observed/expected",
  calibration_intercept: "Calibration intercept", calibration_slope: "Calibration slope", calibration_error_mean: "Calibration error, mean",
  calibration_error_90: "Calibration error, 90th percentile", calibration_error_max: "Calibration error, largest", brier: "Brier score",
  brier_scaled: "Scaled Brier score", observed_expected_uncorrected: "Observed/expected before the correction",
  auroc_gain: "Gain in AUROC", mape: "Mean absolute prediction error", reclassified: "Refits that put a person on the other side",
  calibration_slope_uncorrected: "Slope before the correction", brier_uncorrected: "Brier score before the correction",
};
const FIRST_ROWS = 15;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const TEXTS = {
  text: (x) => [x],
  why: (x) => [make("small", {}, x.replace(/^withheld: /, ""))],
  metric: (x) => [METRICS[x] ?? x.replaceAll("_", " ")],
  alert: (x) => (x === "True" ? [make("span", { className: "flag" }, "alert")] : []),
  tick: (x) => [x === "True" ? "✓ chosen" : ""],
  settings: (x) => [x.replace(/[{}"]/g, "").replace(/\d+\.\d{7,}(e[-+]\d+)?/g, (long) => Number(Number(long).toPrecision(4)))],
  covariate(name) {
    const [source, ...concept] = name.split(" relative to index: ");
    return concept.length ? [concept.join(""), " ", make("small", { className: "source" }, source)] : [name];
  },
};

function cellOf(row, [, format, key, lower, upper]) {
  return format in TEXTS ? make("td", { className: `text ${format}` }, ...TEXTS[format](row[key])) : figureCell(row, format, key, lower, upper);
}

function tableOf(titles, rows, shown = rows.length) {
  const heads = titles.map(([title, format]) => make("th", { className: format in TEXTS ? "text" : "" }, title));
  const body = make("tbody", {}, ...rows.map((cells, number) => make("tr", { className: number < shown ? "" : "beyond" }, ...cells)));
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...heads)), body);
  const [box, tools] = framed(table);
  if (rows.length > shown) {
    const showAll = (event) => { for (const row of body.rows) row.classList.remove("beyond"); event.target.remove(); };
    tools.prepend(make("button", { onclick: showAll }, `Show all ${rows.length} rows`), " ");
  }
  return [box, tools];
}

function framed(table) {
  const box = make("div", { className: "scroll", tabIndex: 0 }, table);
  keepNamesInView(table);
  return [box, toolsFor(table)];
}

const toolsFor = (table) => make("p", { className: "tools" }, make("button", { onclick: () => saveShown(table) }, "Save as CSV"));
const whereOf = (row) => ({ cv: "Cross-validation", test: `${row.evaluated_on} (test set)` })[row.split] ?? row.evaluated_on;

function groupsOf(rows, by = "where") {
  const groups = new Map(), order = ["test", "external", "cv"];
  for (const row of rows.toSorted((a, b) => order.indexOf(a.split) - order.indexOf(b.split))) {
    const name = by === "period" ? `${row.period} in ${whereOf(row)}` : whereOf(row);
    groups.set(name, [...(groups.get(name) ?? []), row]);
  }
  return by === "period" ? [...groups].reverse() : [...groups];
}

function metricsTable(rows, isSampled) {
  const groups = groupsOf(rows);
  const line = (title, cell) => [make("th", { className: "text" }, title), ...groups.map(([, own]) => cell(own))];
  const counts = ["Rows", "Events"].map((title) => line(title, (own) => make("td", {}, figureOf(own[0], title.toLowerCase(), "count") ?? "few")));
  const lines = Object.entries(METRICS).filter(([name]) => (isSampled || !name.endsWith("_uncorrected")) && rows.some((row) => row.metric === name))
    .map(([name, title]) => line(title, (own) => cellOf(own.find((row) => row.metric === name), ["", "number", "value", "lower", "upper"])));
  return tableOf([["Measure", "text"], ...groups.map(([where]) => [where, "number"])], [...counts, ...lines]);
}

function fillTable(place, part, isSampled) {
  const rows = rowsOf(place.dataset.table, part);
  if (!rows.length) return place.remove();
  if ("pivot" in place.dataset) return place.append(...metricsTable(rows, isSampled));
  if (place.dataset.table === "tuning") rows.sort((a, b) => (b.chosen === "True") - (a.chosen === "True") || b.cv_auroc - a.cv_auroc);
  const build = (own, shown) => {
    const columns = JSON.parse(place.dataset.columns).filter(([, format, key]) => format !== "why" || own.some((row) => row[key]));
    // A reason that has its own column is not repeated in each empty cell.
    const isSaid = (row) => columns.some(([, format]) => format === "why") && !row.note.startsWith("withheld");
    return tableOf(columns, own.map((row) => columns.map((column) => cellOf(column[1] !== "why" && isSaid(row) ? { ...row, note: "" } : row, column))), shown);
  };
  if (!place.dataset.by) return place.append(...build(rows, place.closest("#sampling, #remedies") && place.dataset.table !== "imbalance" ? rows.length : FIRST_ROWS));
  place.append(...groupsOf(rows, place.dataset.by).map(([where, own], number) => make("details", { open: !number }, make("summary", {}, where), ...build(own, place.dataset.table === "periods" ? own.length : place.dataset.by === "period" ? FIRST_ROWS : 2 * FIRST_ROWS))));
}

function fill(container, part, isSampled) {
  // What a closed section holds is drawn when it opens.
  const places = [...container.querySelectorAll(".live:not(.filled)")].filter((place) => [container, null].includes(place.closest("details[data-part]")));
  for (const place of places) {
    place.classList.add("filled");
    (place.dataset.plot ? fillPlot : place.dataset.layout ? fillLayout : fillTable)(place, part, isSampled);
  }
}

// With `only`, a selector, the page has just the sections that hold a match.
function modelPage(number, only = "*") {
  const [model] = rowsOf("models", number);
  const page = make("div", { className: "model" }, document.getElementById("model-page").content.cloneNode(true));
  const isSampled = MODEL_NOTES[number].is_corrected;
  page.querySelector("h1").append(`${PARTS.map((part) => model[part]).join(", ")}: ${[model.learner, model.selector, model.remedy, model.sampler].filter((step) => step !== "none").join(", ")}`);
  describe(page, model, MODEL_NOTES[number]);
  if (!isSampled) page.querySelector("[data-plot=calibration_uncorrected]").remove();
  if (!rowsOf("metrics", number).some((row) => row.split === "external")) page.querySelector("[data-needs-external]").remove();
  for (const section of page.querySelectorAll(`section:not(:has(${only}))`)) section.remove();
  page.dataset.model = `${page.querySelector("h1").textContent}, from ${model.developed_on}`;
  fill(page, number, isSampled);
  for (const section of page.querySelectorAll("section")) if (!section.querySelector(".live")) section.remove();
  return page;
}
