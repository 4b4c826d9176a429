// Writing numbers. A rounded one is shown as a range, with only the digits that hold, or else marked as rough.
const ABOUT = "≈", IS_LOCAL = Boolean(document.getElementById("stays-here"));
const minus = (text) => text.replace("-", /[1-9]/.test(text) ? "−" : "");
const NUMBERS = {
  count: (x) => x.toLocaleString("en"),
  number: (x) => minus(x && Math.abs(x) < 0.01 ? x.toPrecision(2) : x.toFixed(Math.abs(x) < 10 ? 3 : Math.abs(x) < 100 ? 2 : 1)),
  exact: (x) => minus(String(x)),
  short: (x) => minus(x.toFixed(2)),
  ratio: (x) => x.toFixed(1),
  change: (x) => (x >= 0.0005 ? "+" : "") + minus((Math.abs(x) < 0.0005 ? 0 : x).toFixed(3)),
  percent: (x) => `${x && x < 0.01 ? Number((100 * x).toPrecision(2)) : (100 * x).toFixed(1)}%`,
  // The difference between two percentages.
  points: (x) => (x > 0 ? "+" : "") + minus((100 * x).toFixed(1)),
};
const IN_HUNDREDTHS = ["percent", "points"], SIGNED = ["change", "points"];
// No rounding touches these columns, nor a count of anything but people.
const NEVER_ROUNDED = ["threshold", "cut_point", "total", "points", "risk", "time"], OF_PEOPLE = /rows|events|at_risk/;

function fewestPlaces(least, most, format) {
  const size = Math.floor(Math.log10(Math.max(Math.abs(least), Math.abs(most)) || 1));
  const places = Math.min(size < 0 ? 1 - size : 2 - size, Math.ceil(0.5 - Math.log10(most - least || 1e-9)));
  return Math.min(Math.max(places, IN_HUNDREDTHS.includes(format) ? 2 : 0), 8);
}

function toPlaces(x, places, format) {
  const value = Number(x.toFixed(places)) + 0 || 0;
  return (SIGNED.includes(format) && value > 0 ? "+" : "") + minus(IN_HUNDREDTHS.includes(format) ? (100 * value).toFixed(places - 2) : value.toFixed(places));
}

function outwards(least, most, format) {
  const places = fewestPlaces(least, most, format), scale = 10 ** places;
  return [Math.floor(least * scale + 1e-6), Math.ceil(most * scale - 1e-6)].map((end) => toPlaces(end / scale, places, format) + (format === "percent" ? "%" : ""));
}

// `held` in wording.py does the same for the rest of the page.
function held(least, most, format) {
  const fewest = fewestPlaces(least, most, format), margin = 1e-6 * (most - least);
  for (let places = Math.max(format === "short" ? 2 : 3, fewest); places >= fewest; places--) {
    const text = toPlaces(least + margin, places, format);
    // Beside exact figures, it needs a mark.
    if (text === toPlaces(most - margin, places, format)) return (IS_LOCAL ? ABOUT : "") + text + (format === "percent" ? "%" : "");
  }
  return outwards(least, most, format).join(SIGNED.includes(format) || least < 0 ? " to " : "–");
}

// Returns the text of one figure, or null if the row has none.
function figureOf(row, key, format) {
  const value = row?.[key], least = row?.[`${key}_least`], most = row?.[`${key}_most`];
  if (least != null && most != null) return held(least, most, format);
  if (value == null) return null;
  if (!row.rounded_to || NEVER_ROUNDED.includes(key) || format === "exact") return NUMBERS[format](value);
  if (format === "count") return (value && row.rounded_to > 1 && OF_PEOPLE.test(key) ? ABOUT : "") + NUMBERS.count(value);
  return ABOUT + roughly(value, format);
}

const roughly = (value, format) => NUMBERS[format](Number(value.toPrecision(2))).replace(/\.0*(?=%?$)|(\.\d*[1-9])0+(?=%?$)/, "$1");

function intervalOf(row, lower, upper, format) {
  if (row[lower] == null || row[upper] == null) return null;
  const ends = [row[`${lower}_least`], row[`${upper}_most`]];
  if (ends.every((end) => end != null)) return outwards(...ends, format).join(" to ");
  return [lower, upper].map((key) => (row.rounded_to ? roughly(row[key], format) : NUMBERS[format](row[key]))).join(" to ");
}

function figureCell(row, format, key, lower, upper) {
  const figure = figureOf(row, key, format), note = row?.note ?? "";
  if (figure == null) {
    const text = note.startsWith("withheld") ? "withheld" : note.startsWith("Too few sites") ? "too few sites" : `not estimable: ${note}`;
    return make("td", {}, note ? make("small", { className: "note", title: note }, text) : "");
  }
  const interval = intervalOf(row, lower, upper, format);
  return make("td", {}, figure, ...(interval ? [" ", make("small", {}, `(${interval})`)] : []));
}

// A curve whose groups are too few to show it truly is left out, and the page says why.
const drawnRows = (name, part) => rowsOf(name, part).filter((row) => row.is_drawn !== "False");

function markRounded(figure, rows) {
  const sites = [...new Set(rows.filter((row) => row.rounded_to).map((row) => row.evaluated_on ?? row.database))].filter(Boolean);
  if (!rows.some((row) => row.rounded_to)) return;
  const where = IS_LOCAL && sites.length ? ` at ${sites.join(", ")}` : "";
  figure.querySelector("figcaption").append(" ", make("small", { className: "rounded" }, `Drawn from rounded figures${where}.`));
}

