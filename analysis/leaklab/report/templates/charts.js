// Draw each comparison's charts, and tie them to its counter menu and its arms' boxes.
document.querySelectorAll(".comparison:has(.chart)").forEach(async (section) => {
  const data = JSON.parse(section.querySelector("script").textContent);
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  const options = { actions: false, renderer: "svg", tooltip: { theme: dark ? "dark" : "light" } };
  const draw = async (element, spec) => (await vegaEmbed(element, spec, options)).view;
  const show = (view, counter) =>
    Object.entries(data.choices[counter]).reduce((it, signal) => it.signal(...signal), view);
  const elements = [".chart.steps", ".chart.time", ".chart.own"].flatMap((kind) => [...section.querySelectorAll(kind)]);
  const specOf = (element) =>
    element.matches(".time") ? data.time : element.matches(".own") ? { ...data.steps, height: 200 } : data.steps;
  const views = await Promise.all(elements.map(async (element) => {
    const view = await draw(element, structuredClone(specOf(element)));
    return element.dataset.counter ? show(view, element.dataset.counter) : view;
  }));

  // A saved chart stands alone: it has a fixed size, black ink on white, and a legend of its own.
  const save = async (element, view) => {
    const spec = JSON.parse(JSON.stringify(specOf(element)).replaceAll('"currentColor"', '"#000"'));
    Object.assign(spec, { width: 640, background: "#fff", padding: 10 });
    spec.config.font = "Helvetica, Arial, sans-serif";
    for (const signal of spec.params) signal.value = view.signal(signal.name);
    const { color, strokeDash } = spec.layer.find((layer) => layer.mark.type === "line").encoding;
    const values = color.scale.domain.filter((arm) => !view.signal("hidden").includes(arm));
    const legend = { title: null, orient: "top", symbolType: "stroke", symbolSize: 600, symbolOpacity: 1, labelFontSize: 12, values };
    for (const layer of spec.layer) if (layer.encoding.color) layer.encoding.color.legend = legend;
    strokeDash.legend = legend;
    const alone = (await vegaEmbed(document.createElement("div"), spec, { actions: false })).view;
    const href = URL.createObjectURL(new Blob([await alone.toSVG()], { type: "image/svg+xml" }));
    alone.finalize();
    const page = decodeURIComponent(location.pathname.split("/").pop()).replace(/\.html?$/, "");
    const download = `${page}.${element.matches(".time") ? "time" : view.signal("counter")}.svg`;
    Object.assign(document.createElement("a"), { href, download }).click();
  };
  elements.forEach((element, index) => {
    const onclick = () => save(element, views[index]);
    element.after(Object.assign(document.createElement("button"), { className: "save", textContent: "Save as SVG", onclick }));
  });

  const update = async () => {
    const option = section.querySelector("select").selectedOptions[0];
    section.querySelector(".meaning").textContent = option.dataset.meaning;
    show(views[0], option.value);
    const hidden = [...section.querySelectorAll("input:not(:checked)")].map((box) => box.value);
    await Promise.all(views.map((view) => view.signal("hidden", hidden).resize().runAsync()));
  };
  section.addEventListener("change", update);
  await update();
  section.dataset.drawn = "";
});
