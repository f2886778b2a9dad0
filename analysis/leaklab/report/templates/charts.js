// Draw each comparison's charts, and tie them to its controls. The choices stand in the address.
document.querySelectorAll(".comparison:has(.chart)").forEach(async (section) => {
  const key = section.dataset.of;
  const data = JSON.parse(section.querySelector("script").textContent);
  const elements = [...document.querySelectorAll(`[data-of="${key}"] .chart`)];
  const charts = await Promise.all(elements.map(async (element) => {
    const spec = element.matches(".time") ? data.time : element.matches(".own") ? { ...data.steps, height: 200 } : data.steps;
    const { view } = await vegaEmbed(element, structuredClone(spec), { actions: false, renderer: "svg", tooltip: false });
    const chart = { key, data, element, spec, view };
    Object.assign(element, { tabIndex: 0, role: "group" });
    offerSaving(chart);
    return { ...chart, clear: showValues(chart) };
  }));

  const menus = [...section.querySelectorAll("select")];
  const [counterMenu, axisMenu] = menus;
  const boxes = [...section.querySelectorAll("input")];
  const defaults = menus.map((menu) => menu.value);
  const hiddenArms = () => boxes.filter((box) => !box.checked).map((box) => box.value);

  const update = async () => {
    section.querySelector(".meaning").textContent = counterMenu.selectedOptions[0].dataset.meaning;
    await Promise.all(charts.map(({ element, view, spec, clear }) => {
      let what = "Memory against the clock";
      if (!element.matches(".time")) {
        const counter = element.dataset.counter ?? counterMenu.value;
        const firsts = spec.data.values.filter((row) => row[counter] && axisMenu.value === "added").reverse();
        const starts = Object.fromEntries(firsts.map((row) => [row.arm, row[counter][1]]));
        for (const signal of Object.entries({ ...data.choices[counter], axis: axisMenu.value, starts })) view.signal(...signal);
        what = data.choices[counter].title;
      }
      element.ariaLabel = `Chart: ${what}. The arrow keys read its values.`;
      clear();
      return view.signal("hidden", hiddenArms()).resize().runAsync();
    }));
  };

  const keep = () => {
    const address = new URL(location);
    const choices = menus.map((menu, index) => [menu.name, menu.value === defaults[index] ? "" : menu.value]);
    for (const [name, value] of [...choices, ["hide", hiddenArms().map(encodeURIComponent).join(" ")]]) {
      if (value) address.searchParams.set(`${key}.${name}`, value);
      else address.searchParams.delete(`${key}.${name}`);
    }
    history.replaceState(null, "", address);
  };

  const chosen = (name) => new URL(location).searchParams.get(`${key}.${name}`) ?? "";
  for (const menu of menus) if ([...menu.options].some(({ value }) => value === chosen(menu.name))) menu.value = chosen(menu.name);
  for (const box of boxes) box.checked = !chosen("hide").split(" ").includes(encodeURIComponent(box.value));
  section.addEventListener("change", () => (keep(), update()));
  await update();
  section.dataset.drawn = "";
});
