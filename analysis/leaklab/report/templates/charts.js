// Draw each comparison's charts, and tie them to its counter menu and its arms' boxes.
document.querySelectorAll(".comparison:has(.chart)").forEach(async (section) => {
  const data = JSON.parse(section.querySelector("script").textContent);
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  const options = { actions: false, renderer: "svg", tooltip: { theme: dark ? "dark" : "light" } };
  const draw = async (element, spec) => (await vegaEmbed(element, spec, options)).view;
  const show = (view, counter) =>
    Object.entries(data.choices[counter]).reduce((it, signal) => it.signal(...signal), view);
  const views = await Promise.all([
    draw(section.querySelector(".chart.steps"), data.steps),
    draw(section.querySelector(".chart.time"), data.time),
    ...[...section.querySelectorAll(".chart.own")].map(async (element) =>
      show(await draw(element, { ...structuredClone(data.steps), height: 200 }), element.dataset.counter)),
  ]);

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
