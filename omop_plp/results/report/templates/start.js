// Starting the page. What a closed fold holds is drawn when it opens, or for print.
const OWNERS = "[data-part], [data-drawn]", fillOwner = (owner) => fill(owner, owner.dataset.part ?? owner.dataset.drawn);

offerSaving();
manageLists();
for (const table of document.querySelectorAll("#whole .scroll > table")) keepNamesInView(table);
for (const details of document.querySelectorAll("details[data-part]")) details.ontoggle = () => details.open && fillOwner(details);
addEventListener("beforeprint", unfold);
addEventListener("hashchange", route);
route();
for (const owner of document.querySelectorAll("details[data-part][open], [data-drawn]")) {
  // The summary shows, and the page answers, while the plots are drawn.
  await new Promise((resume) => setTimeout(resume));
  fillOwner(owner);
}
document.body.dataset.ready = "";
