// Drawing plots. `vegaEmbed` answers later, which is too late for a print. So it only compiles each kind of plot, once,
// and the page lays out and draws each plot with Vega's classes, which do so at once.
const PLOTS = JSON.parse(document.getElementById("plots").textContent), ERRORS_ONLY = 1;
const embed = (spec, options) => vegaEmbed(make("div"), spec, { mode: "vega-lite", renderer: "svg", actions: false, logLevel: ERRORS_ONLY, ...options });
const { view: BLANK } = await embed({ data: { values: [] }, mark: "point" });
const View = BLANK.constructor, Renderer = BLANK._renderer.constructor;
for (const plot of Object.values(PLOTS)) {
  // On the page, a caption stands for the title.
  await embed({ ...plot.spec, title: undefined }, { viewClass: function (compiled) { plot.compiled = compiled; return BLANK; } });
}

function svgOf(compiled, datasets) {
  const view = new View(compiled, { renderer: "none", logLevel: ERRORS_ONLY }), box = make("div");
  for (const [name, rows] of Object.entries(datasets)) view.data(name, rows);
  const scene = view.run().scenegraph().root, { x1, y1, x2, y2 } = scene.bounds.clone().expand(5).round();
  new Renderer().initialize(box, x2 - x1, y2 - y1, [-x1, -y1]).render(scene);
  view.finalize();
  return box.firstChild.cloneNode(true);
}

function fillPlot(place, part) {
  const { spec, compiled, tables } = PLOTS[place.dataset.plot] ?? {};
  if (!spec) return place.remove();
  const read = () => Object.fromEntries(tables.map((name) => [name, drawnRows(name, part)])), datasets = read();
  if (!datasets[tables[0]].length) return place.remove();
  markRounded(place, datasets[tables[0]]);
  const svg = svgOf(compiled, datasets);
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", place.textContent);
  const onclick = () => savePlot(place, { ...spec, datasets: read() });
  place.append(svg, make("p", { className: "tools" }, make("button", { onclick }, "Save as SVG")));
}
