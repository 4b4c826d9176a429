// Filtering everything by problem, showing long lists in steps, and sorting the list of models. The choices are kept in
// the page's address, so that they survive a reload and go with a copied link.
const { parts: PARTS, problems: PROBLEMS, links: MODEL_LINKS } = JSON.parse(document.getElementById("problems").textContent);
const chosen = (form) => [...document.querySelectorAll(`#${form} select`)].filter((select) => select.value);

function filter() {
  const choices = chosen("problem-filter"), ofModels = chosen("model-filter");
  const isWanted = PROBLEMS.map((problem) => choices.every((select) => problem[select.name] === select.value));
  for (const item of document.querySelectorAll("#whole [data-problem]")) {
    const isOtherModel = item.closest("#model-list") && ofModels.some((select) => item.cells[select.dataset.column].textContent !== select.value);
    const isOtherProblem = item.dataset.problem.trim().split(" ").every((number) => isWanted[number] === false);
    item.hidden = item.classList.toggle("filtered", Boolean(isOtherModel) || isOtherProblem);
  }
  document.querySelector("#sites details:not([hidden])")?.setAttribute("open", "");
  document.querySelector("#problem-filter output").value = `${isWanted.filter(Boolean).length} of ${PROBLEMS.length} problems`;
  for (const list of document.querySelectorAll("[data-list]")) {
    const items = [...list.children].filter((item) => !item.hidden), rest = items.slice(Number(list.dataset.list));
    items.forEach((item, place) => item.classList.toggle("beyond", place >= Number(list.dataset.list)));
    list.more.hidden = !rest.length;
    list.none.hidden = items.length > 0 || !list.children.length;
    list.more.firstChild.textContent = `Show more (${items.length - rest.length} of ${items.length.toLocaleString("en")} shown)`;
  }
  document.getElementById("filtered-by").textContent = filteredBy([...choices, ...ofModels]);
  remember();
}

const titleOf = (select) => select.parentNode.firstChild.textContent.trim();
const nameOf = (title) => title.toLowerCase().replace(/\W+/g, "_");
const filteredBy = (selects) => (selects.length ? `Only part of the report is shown. ${selects.map((select) => `${titleOf(select)}: ${select.value}.`).join(" ")}` : "");

function remember() {
  const address = new URL(location), sorted = document.querySelector("#model-list [aria-sort]");
  const choices = [...document.querySelectorAll(".filters select")].map((select) => [nameOf(titleOf(select)), select.value]);
  for (const [name, value] of [...choices, ["sort", sorted && nameOf(sorted.textContent)], ["order", sorted?.ariaSort]]) {
    if (value) address.searchParams.set(name, value);
    else if (address.searchParams.has(name)) address.searchParams.delete(name);
  }
  if (address.href !== location.href) history.replaceState(null, "", address);
}

function recall() {
  const choices = new URLSearchParams(location.search);
  for (const select of document.querySelectorAll(".filters select")) {
    select.selectedIndex = Math.max([...select.options].findIndex((option) => option.value === choices.get(nameOf(titleOf(select)))), 0);
  }
  const sorted = [...document.querySelectorAll("#model-list thead th")].find((head) => nameOf(head.textContent) === choices.get("sort"));
  if (sorted) sortBy(sorted, choices.get("order") === "ascending" ? 1 : -1);
  else filter();
}

function sortBy(head, sign) {
  const body = head.closest("table").tBodies[0], isText = head.classList.contains("text");
  sign ??= head.ariaSort ? (head.ariaSort === "ascending" ? -1 : 1) : isText ? 1 : -1;
  for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = (row) => (isText ? row.cells[head.cellIndex].textContent : Number(row.cells[head.cellIndex].dataset.value ?? sign * 1e300));
  const order = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
  body.append(...[...body.rows].map((row) => [key(row), row]).sort(([a], [b]) => sign * order(a, b)).map(([, row]) => row));
  filter();
}

function manageLists() {
  for (const list of document.querySelectorAll("[data-list]")) {
    const onclick = () => { list.dataset.list = Number(list.dataset.list) + 200; filter(); };
    list.more = make("p", { className: "more" }, make("button", { onclick }));
    list.none = make("p", { className: "quiet" }, "Nothing here matches the filters.");
    (list.closest(".scroll") ?? list.closest("table") ?? list).after(list.more, list.none);
  }
  for (const form of document.querySelectorAll(".filters")) form.onchange = filter;
  for (const head of document.querySelectorAll("#model-list thead th")) head.firstChild.onclick = () => sortBy(head);
  // Back may lead to an address from before the choices were made.
  addEventListener("popstate", remember);
  recall();
}

