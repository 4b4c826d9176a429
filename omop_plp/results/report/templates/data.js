// Reading the tables that are packed into the page.
const unpacked = new Map();

function textOf(name) {
  if (!unpacked.has(name)) {
    const packed = atob(document.getElementById(`table-${name}`).textContent), bytes = new Uint8Array(packed.length);
    for (let place = 0; place < bytes.length; place++) bytes[place] = packed.charCodeAt(place);
    unpacked.set(name, new TextDecoder().decode(gunzip(bytes)));
  }
  return unpacked.get(name);
}

function rowsOf(name, part) {
  const text = textOf(name);
  const first = text.indexOf(`\n${part},`);
  if (first < 0) return [];
  const last = text.indexOf("\n", text.lastIndexOf(`\n${part},`) + 1);
  const numbers = new Set(JSON.parse(document.getElementById(`table-${name}`).dataset.numbers));
  const keys = cellsOf(text.slice(0, text.indexOf("\n")));
  const typed = (value, column) => [keys[column], numbers.has(keys[column]) ? (value === "" ? null : Number(value)) : value.replace(/^'/, "")];
  return text.slice(first + 1, last).split("\n").map((line) => Object.fromEntries(cellsOf(line).map(typed)));
}

const cellsOf = (line) => [...`${line},`.matchAll(/(?:"((?:[^"]|"")*)"|([^,]*)),/g)].map(([, quoted, plain]) => plain ?? quoted.replaceAll('""', '"'));
