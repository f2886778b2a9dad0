// Draw each comparison's charts, and tie them to its counter menu and its arms' boxes.
document.querySelectorAll(".comparison:has(.chart)").forEach(async (section) => {
  const data = JSON.parse(section.querySelector("script").textContent);
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  const options = { actions: false, renderer: "svg", tooltip: { theme: dark ? "dark" : "light" } };
  const draw = async (name) =>
    (await vegaEmbed(section.querySelector(`.chart.${name}`), data[name], options)).view;
  const [steps, time] = await Promise.all([draw("steps"), draw("time")]);

  const update = async () => {
    const option = section.querySelector("select").selectedOptions[0];
    section.querySelector(".meaning").textContent = option.dataset.meaning;
    for (const [name, value] of Object.entries(data.choices[option.value])) steps.signal(name, value);
    const hidden = [...section.querySelectorAll("input:not(:checked)")].map((box) => box.value);
    await Promise.all([steps, time].map((view) => view.signal("hidden", hidden).resize().runAsync()));
  };
  section.addEventListener("change", update);
  await update();
  section.dataset.drawn = "";
});
