// Following links: to a section of the report, or to the page of the model that the link names.
const MODEL_LINK = "#model?", REPORT_TITLE = document.title;
const namesIn = (link) => new URLSearchParams(link.slice(MODEL_LINK.length));
const isAmong = (names, others) => [...names].every(([part, name]) => others.get(part) === name);
const MOST_SUGGESTED = 12;

function numberOf(link) {
  const wanted = namesIn(link);
  return link.startsWith(MODEL_LINK) ? MODEL_LINKS.map(namesIn).findIndex((names) => names.size === wanted.size && isAmong(names, wanted)) : -1;
}

function unknownLink(link) {
  if (!link.startsWith(MODEL_LINK)) return [make("p", {}, make("strong", {}, `This report has nothing at the link ${link}.`), " It may be from another report.")];
  const wanted = namesIn(link), inWords = (names) => [...names].map(([part, name]) => `${part.replaceAll("_", " ")} “${name}”`).join(", ");
  const fuller = MODEL_LINKS.filter((other) => isAmong(wanted, namesIn(other)));
  const said = make("p", {}, make("strong", {}, "This report has no such model."), ` The link names: ${inWords(wanted) || "nothing"}. `, make("a", { href: "#models" }, "See every model"), ".");
  if (!fuller.length || fuller.length > MOST_SUGGESTED) return [said];
  return [said, make("p", {}, "These have those names, and others too:"), make("ul", {}, ...fuller.map((href) => make("li", {}, make("a", { href }, inWords(namesIn(href))))))];
}

// These are buttons, since a link to a heading would take the model's name out of the address.
function contentsOf(page) {
  const buttons = [...page.querySelectorAll("h2")].map((heading) => make("button", { onclick: () => heading.scrollIntoView() }, heading.firstChild.textContent));
  return make("p", { className: "contents" }, ...buttons);
}

let opener = null;
function route() {
  const link = location.hash, number = numberOf(link), page = number < 0 ? null : modelPage(number);
  const [whole, one, notice] = ["whole", "one-model", "unknown-link"].map((id) => document.getElementById(id)), wasOnModel = whole.hidden;
  if (page && !wasOnModel) opener = document.activeElement.closest("a");
  page?.querySelector("section")?.before(contentsOf(page));
  one.replaceChildren(page ?? "");
  document.body.classList.toggle("on-model", Boolean(page));
  document.title = page ? `${page.dataset.model} | ${REPORT_TITLE}` : REPORT_TITLE;
  const target = document.getElementById(link.slice(1));
  [whole.hidden, one.hidden, notice.hidden] = [Boolean(page), !page, Boolean(page || target || !link)];
  if (page || !notice.hidden) {
    if (!page) notice.replaceChildren(...unknownLink(link));
    (page?.querySelector("h1") ?? notice).focus();
    return scrollTo(0, 0);
  }
  for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  if (wasOnModel && opener && (!target || target.contains(opener))) opener.focus();
  else if (wasOnModel) target?.scrollIntoView();
}
