// The tables that are laid out as a journal prints them.
const heading = (text, properties = {}) => make("th", properties, text);

const SITES_ON_A_PAGE = 3;

function tableOne(place) {
  const sites = JSON.parse(place.dataset.populations).map((part) => rowsOf("table_one_printed", part)).filter((rows) => rows.length);
  if (!sites.length) return [make("p", { className: "quiet" }, "Nothing can be shown of this population.")];
  return [...Map.groupBy(sites, (_, number) => Math.floor(number / SITES_ON_A_PAGE)).values()].flatMap(sideBySide);
}

function sideBySide(sites) {
  const titles = { all: "All", with_outcome: "With outcome", without_outcome: "Without outcome", difference: "SMD" };
  const lines = [...new Map(sites.flat().map((row) => [row.line, row])).values()].sort((a, b) => a.line - b.line);
  const head = make("thead", {},
    make("tr", {}, heading(""), ...sites.map(([row]) => heading(make("span", {}, row.database), { colSpan: 4, className: "site" }))),
    make("tr", {}, heading("Characteristic", { className: "text" }), ...sites.flatMap(() => Object.values(titles).map((title) => heading(title)))));
  const body = make("tbody", {}, ...lines.map(({ line, label, indent }) => make("tr", {},
    heading(label, { className: indent ? "text indent" : "text" }),
    ...sites.flatMap((rows) => Object.keys(titles).map((key) => make("td", {}, rows.find((row) => row.line === line)?.[key] ?? ""))))));
  const table = make("table", { className: "journal" }, head, body);
  Object.assign(table.dataset, { name: `table 1 ${sites.map(([row]) => row.database).join(" ")}`, brackets: "% or SD" });
  return framed(table);
}

const AT_THRESHOLDS = { sensitivity: "Sensitivity", specificity: "Specificity", ppv: "Positive predictive value", npv: "Negative predictive value", net_benefit: "Net benefit" };

function gapCell(row) {
  const format = row.threshold == null ? "short" : row.metric === "net_benefit" ? "number" : "percent";
  const cell = cellOf(row, ["", format, "value", "lower", "upper"]);
  if (!cell.textContent) cell.append(row.rounded_to ? make("small", { className: "note" }, "withheld") : "–");
  if (row.gap == null) return cell;
  const signed = format === "percent" ? "points" : "change", interval = intervalOf(row, "gap_lower", "gap_upper", signed);
  const text = `gap ${figureOf(row, "gap", signed)}${interval ? ` (${interval})` : ""}`;
  cell.append(" ", make("small", { className: row.gap_lower > 0 || (row.gap_upper ?? 0) < 0 ? "gap clear" : "gap" }, text));
  return cell;
}

function subgroupTable(rows) {
  const metrics = [...new Set(rows.map((row) => row.metric))], groups = [...Map.groupBy(rows, (row) => JSON.stringify([row.grouping, row.group])).values()];
  const lines = groups.map((own) => [cellOf(own[0], ["", "covariate", "grouping"]),
    make("td", { className: "text" }, own[0].group, own[0].group === own[0].reference ? make("small", {}, " (reference)") : ""), ...own.map(gapCell)]);
  return tableOf([["By", "text"], ["Group", "text"], ...metrics.map((name) => [AT_THRESHOLDS[name] ?? METRICS[name], "number"])], lines);
}

function subgroupGaps(place, part) {
  const sections = groupsOf(rowsOf("subgroup_metrics", part)).flatMap(([where, rows]) =>
    [...Map.groupBy(rows, (row) => row.threshold)].map(([threshold, own]) =>
      [`${where}: ${threshold == null ? "discrimination and calibration" : `flagging at a risk of ${NUMBERS.percent(threshold)}`}`, own]));
  return sections.map(([title, own], number) => make("details", { open: !number }, make("summary", {}, title), ...subgroupTable(own)));
}

function missingCurves(place, part) {
  return rowsOf("missing_curves", part).map((row) => make("p", { className: "quiet missing" }, make("strong", {}, `${whereOf(row)}: `), row.reason));
}

function fillLayout(place, part) {
  const children = { missingCurves, tableOne, subgroupGaps }[place.dataset.layout](place, part);
  return children.length ? place.append(...children) : place.remove();
}
