// Saving tables as CSV and plots as SVG, under names that say what they hold.
const STUDY = document.body.dataset.study, STAYS_HERE = IS_LOCAL ? "Exact figures: this stays at the site." : "";
const wordsIn = (element) => element.textContent.replace(/\s+/g, " ").trim();

// Returns what an element is about: its model, and the headings of the folds around it.
function subjectsOf(element) {
  const around = element.parentElement?.closest("details, [data-model], div[data-drawn]");
  if (!around) return [];
  const heading = around.querySelector(":scope > summary h3, :scope > h3") ?? around.querySelector(":scope > summary");
  return [...subjectsOf(around), around.dataset.model ?? (heading ? wordsIn(heading) : "")].filter(Boolean);
}

function save(names, ending, content, type) {
  const plain = (name) => name.toLowerCase().replace(/[^\p{L}\p{N}_]+/gu, "-").slice(0, 80).replace(/^-|-$/g, "");
  const stem = [...new Set([STAYS_HERE && "local", STUDY, ...names].map(plain))].filter(Boolean).join(".");
  const link = make("a", { download: `${stem}.${ending}`, href: URL.createObjectURL(new Blob([content], { type })) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}

async function savePlot(place, spec) {
  const lines = (text) => text.match(/\S.{0,54}(?=\s|$)|\S{55}/g) ?? [], subjects = subjectsOf(place);
  const title = { text: spec.title, subtitle: [STUDY, ...subjects, place.querySelector(".rounded")?.textContent ?? "", STAYS_HERE].flatMap(lines) };
  const { view, finalize } = await embed({ ...spec, title });
  const svg = new DOMParser().parseFromString(await view.toSVG(), "image/svg+xml").documentElement;
  finalize();
  svg.prepend(Object.assign(document.createElementNS(svg.namespaceURI, "title"), { textContent: [spec.title, ...subjects].join(": ") }));
  save([...subjects, place.dataset.plot], "svg", new XMLSerializer().serializeToString(svg), "image/svg+xml");
}

// A shown figure is a number or a range, which a second one may follow in brackets: "0.71 (0.68 to 0.74)", "120 (8.0)".
const NUMBER = String.raw`([-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?%?)`, RANGE = `${NUMBER}(?:(?: to |–)${NUMBER})?`;
const FIGURE = new RegExp(String.raw`^(?:(gap) )?${RANGE}(?: ?\(${RANGE}\))?$`);

// Returns the numbers in a figure, each with what its column adds to the heading. Any other text is a note. Brackets
// hold an interval, unless the table gives them another name.
function fieldsOfFigure(text, name, inBrackets) {
  const [isFigure, label = name, first, last, lower, upper] = text.replaceAll("−", "-").replaceAll(ABOUT, "").match(FIGURE) ?? [];
  if (!isFigure) return text ? [[[name, "note"], text]] : [];
  const named = (name, least, most) => (most ? [[`${name} from`.trim(), least], [`${name} to`.trim(), most]] : least ? [[name, least]] : []);
  const numbers = [...named("", first, last), ...(upper && !inBrackets ? [["lower", lower], ["upper", upper]] : named(inBrackets ?? "in brackets", lower, upper))];
  const fields = numbers.map(([part, number]) => [[label, part, number.endsWith("%") && "%"], Number(number.replace(/[,%]/g, ""))]);
  return text.includes(ABOUT) ? [...fields, [[label, "note"], "rounded"]] : fields;
}

function fieldsOf(cell) {
  const copy = cell.cloneNode(true);
  for (const link of copy.querySelectorAll(`a:not([href^="${MODEL_LINK}"])`)) link.remove();
  if (cell.matches(".text")) {
    for (const flag of copy.querySelectorAll(".flag:has(+ .flag)")) flag.append(";");
    return [[[], wordsIn(copy).replace(/^[↓✓] /, "")]];
  }
  const asides = [...copy.querySelectorAll("small, .flag")].filter((aside) => !/^\(.*\d\W*$/.test(wordsIn(aside)));
  for (const aside of asides) aside.remove();
  const inBrackets = cell.closest("table").dataset.brackets;
  return [copy, ...asides].flatMap((part) => fieldsOfFigure(wordsIn(part), part.dataset.name ?? "", inBrackets));
}

// A figure's own numbers come first, whichever of them the first row has, then any second figure, and last the notes.
const placeOf = (part) => (part.endsWith("note") ? 3 : /^(from|to|%$|$)/.test(part) ? 0 : /^(lower|upper)/.test(part) ? 1 : 2);

function saveShown(table) {
  const heads = [...table.tHead.rows].map((row) => [...row.cells].flatMap((head) => Array(head.colSpan).fill(wordsIn(head).replace(/ \((95% CI|range)\)$/, "").replace("/ ", "/"))));
  const rows = [...table.querySelectorAll("tbody tr:not(.filtered)")].map((row) => [...row.cells].map((cell) => {
    const fields = Map.groupBy(fieldsOf(cell), ([parts]) => parts.filter(Boolean).join(", "));
    return new Map([...fields].map(([part, own]) => [part, own.length > 1 ? own.map(([, text]) => text).join("; ") : own[0][1]]));
  }));
  const columns = heads[0].flatMap((_, column) => {
    const parts = [...new Set(rows.flatMap((cells) => [...(cells[column]?.keys() ?? [])]))].sort((a, b) => placeOf(a) - placeOf(b));
    return (parts.length ? parts : [""]).map((part) => [[...heads.map((row) => row[column]), part].filter(Boolean).join(", "), ...rows.map((cells) => cells[column]?.get(part) ?? "")]);
  });
  // A spreadsheet would run text that starts like a formula.
  const field = (value) => (typeof value === "number" || !value ? value : `"${value.replace(/^[-=+@]/, "'$&").replaceAll('"', '""')}"`);
  const lines = columns[0].map((_, line) => `${columns.map((column) => field(column[line])).join(",")}\n`);
  const place = table.closest(".live, [id]");
  save([...subjectsOf(table), table.dataset.name ?? place.dataset.table ?? place.dataset.layout?.replace(/[A-Z]/, " $&") ?? place.id], "csv", `\ufeff${lines.join("")}`, "text/csv");
}

function offerSaving() {
  for (const table of document.querySelectorAll("#whole .scroll > table")) table.parentNode.after(toolsFor(table));
  for (const button of document.querySelectorAll("[data-download]")) {
    const name = button.dataset.download;
    button.onclick = () => save([name], "csv", textOf(name).replace(/^[^,\n]*,/gm, ""), "text/csv");
  }
}
