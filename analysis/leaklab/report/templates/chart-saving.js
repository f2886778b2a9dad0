// A chart as a file of its own: a picture that stands alone, or its points as a table.
function download(chart, extension, type, text) {
  const page = decodeURIComponent(location.pathname.split("/").pop()).replace(/\.html?$/, "");
  const what = chart.element.matches(".time") ? "time" : chart.view.signal("counter");
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: `${page}.${chart.key}.${what}.${extension}` }).click();
}

// It has a fixed size, black ink on white, a legend, and a title that says what was run.
async function saveSvg(chart) {
  const { view, data } = chart;
  const spec = JSON.parse(JSON.stringify(chart.spec).replaceAll('"currentColor"', '"#000"'));
  const [text, ...below] = data.titles;
  const title = { text, subtitle: below.flat(), anchor: "start", frame: "bounds", subtitleFontSize: 12, offset: 10 };
  Object.assign(spec, { title, width: 640, background: "#fff", padding: 10, autosize: "pad" });
  spec.config.font = "Helvetica, Arial, sans-serif";
  for (const signal of spec.params) signal.value = view.signal(signal.name);
  const { color, strokeDash } = spec.layer.find((layer) => layer.mark.type === "line").encoding;
  const values = color.scale.domain.filter((arm) => !view.signal("hidden").includes(arm));
  const labelExpr = `(${JSON.stringify(data.labels)})[datum.value]`;
  const legend = { title: null, orient: "bottom", symbolType: "stroke", symbolSize: 600, symbolOpacity: 1, labelFontSize: 12, values, labelExpr };
  for (const layer of spec.layer) if (layer.encoding.color) layer.encoding.color.legend = legend;
  strokeDash.legend = legend;
  const alone = (await vegaEmbed(document.createElement("div"), spec, { actions: false })).view;
  download(chart, "svg", "image/svg+xml", await alone.toSVG());
  alone.finalize();
}

function saveCsv(chart) {
  // Text that looks like a formula gets an apostrophe, or a spreadsheet would run it.
  const cell = (value) => (typeof value === "number" ? value : `"${value.replace(/^(?=[=+@\t\r-])/, "'").replaceAll('"', '""')}"`);
  const rows = pointsOf(chart).map((point) => point.row);
  const lines = [Object.keys(rows[0] ?? {}), ...rows.map(Object.values)].map((row) => `${row.map(cell)}\n`);
  download(chart, "csv", "text/csv", lines.join(""));
}

function offerSaving(chart) {
  const buttons = Object.entries({ "Save as SVG": saveSvg, "Save as CSV": saveCsv }).map(([textContent, save]) =>
    Object.assign(document.createElement("button"), { textContent, onclick: () => save(chart) }));
  const row = Object.assign(document.createElement("div"), { className: "save" });
  row.append(...buttons);
  chart.element.after(row);
}
