// Reading the tables that are packed into the page, and saving things from it.
const unpacked = new Map();

function textOf(name) {
  if (!unpacked.has(name)) {
    const packed = atob(document.getElementById(`table-${name}`).textContent), bytes = new Uint8Array(packed.length);
    for (let place = 0; place < bytes.length; place++) bytes[place] = packed.charCodeAt(place);
    unpacked.set(name, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text());
  }
  return unpacked.get(name);
}

async function rowsOf(name, part) {
  const text = await textOf(name);
  const first = text.indexOf(`\n${part},`);
  if (first < 0) return [];
  const last = text.indexOf("\n", text.lastIndexOf(`\n${part},`) + 1);
  const numbers = new Set(JSON.parse(document.getElementById(`table-${name}`).dataset.numbers));
  const keys = cellsOf(text.slice(0, text.indexOf("\n")));
  const typed = (value, column) => [keys[column], numbers.has(keys[column]) ? (value === "" ? null : Number(value)) : value.replace(/^'/, "")];
  return text.slice(first + 1, last).split("\n").map((line) => Object.fromEntries(cellsOf(line).map(typed)));
}

const cellsOf = (line) => [...`${line},`.matchAll(/(?:"((?:[^"]|"")*)"|([^,]*)),/g)].map(([, quoted, plain]) => plain ?? quoted.replaceAll('""', '"'));

function save(name, content, type) {
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob([content], { type })) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}

function saveShown(table) {
  // A spreadsheet would run text that starts like a formula.
  const cell = (td) => `"${td.textContent.trim().replaceAll("−", "-").replace(/^(?![-+][\d.,]+%?$)[-=+@]/, "'$&").replaceAll('"', '""')}"`;
  const rows = [...table.rows].filter((row) => !row.classList.contains("filtered"));
  save("table.csv", "\ufeff" + rows.map((row) => [...row.cells].flatMap((td) => Array(td.colSpan).fill(cell(td))).join(",")).join("\n") + "\n", "text/csv");
}

