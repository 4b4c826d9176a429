// A table that is wider than the screen scrolls under its headings and its first column. Where a row has several names
// or a long one, they move to a line above its figures instead.
function fit(table) {
  if (!table.offsetParent) return;
  const box = table.parentNode, heads = [...table.tHead.lastElementChild.cells], { scrollTop, scrollLeft } = box;
  box.classList.remove("too-wide", "stacked");
  if (box.scrollWidth <= box.clientWidth + 1) return;
  const names = heads.findIndex((head) => !head.matches(".text"));
  box.style.setProperty("--figures", heads.length - names);
  box.classList.add("too-wide");
  if (names > 1 || (names === 1 && table.querySelector(".source, .settings"))) {
    box.classList.add("stacked");
    for (const row of table.rows) if (!row.querySelector(".names")) row.prepend(lineOfNames([...row.cells].slice(0, names)));
  }
  // By now the box may have gained a scroll bar.
  box.style.setProperty("--shown-width", `${box.clientWidth}px`);
  box.scrollTo(scrollLeft, scrollTop);
}

// The line is not a cell, so sorting, filtering and saving pass over it.
function lineOfNames(cells) {
  const copies = cells.map((cell) => {
    const copy = make("span", { className: cell.className }, ...cell.cloneNode(true).childNodes);
    copy.querySelector("button")?.addEventListener("click", () => cell.querySelector("button").click());
    cell.classList.add("name");
    return copy;
  });
  return make("div", { className: "names", role: "rowheader" }, ...copies.filter((copy) => copy.textContent).flatMap((copy) => [copy, " "]));
}

// Changing a size while it is being reported is an error, so that waits for the next frame.
const resizes = new ResizeObserver((changes) => requestAnimationFrame(() => changes.forEach(({ target }) => fit(target.querySelector("table")))));
const keepNamesInView = (table) => resizes.observe(table.parentNode);
