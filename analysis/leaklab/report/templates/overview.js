// Search, filter and sort the overview's cards and rows. The choices stand in the address, to be shared.
const form = document.querySelector("form.find");
const rows = [...document.querySelectorAll("[data-words]")];
const texts = new Map(rows.map((row) => [row, `${row.innerText} ${row.dataset.words}`.toLowerCase()]));

function update() {
  const { search, sort, ...filters } = Object.fromEntries(new FormData(form));
  const words = search.toLowerCase().split(/\s+/);
  const values = (row, key) => row.dataset[key].toLowerCase().split("\n");
  for (const row of rows) {
    row.hidden =
      !words.every((word) => texts.get(row).includes(word)) ||
      !Object.entries(filters).every(([key, value]) => !value || values(row, key).includes(value.toLowerCase()));
  }
  const order = (a, b) =>
    !a.dataset[sort] - !b.dataset[sort] || a.dataset[sort].localeCompare(b.dataset[sort]);
  for (const row of sort ? [...rows].sort(order) : rows) row.parentNode.append(row);
  const shown = rows.filter((row) => !row.hidden).length;
  form.querySelector("output").textContent = shown ? `${shown} of ${rows.length}` : "Nothing matches";
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", `${chosen}` ? `#${chosen}` : location.pathname + location.search);
}

function restore() {
  form.reset();
  for (const [key, value] of new URLSearchParams(location.hash.slice(1))) {
    const field = form.elements.namedItem(key);
    if (field) field.value = value;
    if (field?.selectedIndex < 0) field.selectedIndex = 0;
  }
  update();
}

form.addEventListener("input", update);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", () => location.hash.startsWith("#term-") || restore());
form.hidden = false;
restore();
