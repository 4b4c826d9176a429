// Unfolding the report for print. The browser lays the pages out as soon as `beforeprint` has been handled, and Firefox
// settles no promise before then. So nothing that fills a table or draws a plot may be asynchronous.
const MOST_PRINTED_MODELS = 12, PRINTED_OF_A_MODEL = "[data-pivot], [data-plot=roc], [data-plot=forest_auroc]";

function printedModels() {
  const links = [...new Set([...document.querySelectorAll(`#leaders tr:not(.filtered) a[href^="${MODEL_LINK}"]`)].map((link) => link.hash))];
  if (!links.length) return [];
  const pages = links.slice(0, MOST_PRINTED_MODELS).map((link) => modelPage(numberOf(link), PRINTED_OF_A_MODEL));
  const which = pages.length < links.length ? `the first ${pages.length} of the ${links.length} leading models. Set the filters to print others` : "each leading model";
  return [make("h2", {}, "The leading models"), make("p", {}, `These are the performance and the main plots of ${which}. To print all that is known of any model, print its own page.`), ...pages];
}

function unfold() {
  const shown = document.querySelector("main:not([hidden])"), printed = document.getElementById("printed-models");
  for (const owner of shown.querySelectorAll(OWNERS)) if (!owner.closest(".filtered")) fillOwner(owner);
  if (shown.contains(printed)) printed.replaceChildren(...printedModels());
  for (const table of shown.querySelectorAll("table")) table.style.setProperty("--columns", table.tHead?.lastElementChild.cells.length ?? 1);
  const folds = shown.querySelectorAll("details:not([open], .filtered)");
  for (const fold of folds) fold.open = true;
  addEventListener("afterprint", () => { for (const fold of folds) fold.open = false; printed.replaceChildren(); }, { once: true });
}
