// Search, filter and sort the overview's cards and rows. The choices stand in the address, to be shared.
const form = document.querySelector("form.find");
const rows = [...document.querySelectorAll("[data-words]")];
const wordsOf = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+(\.\d+)*/gu) ?? [];
const texts = new Map(rows.map((row) => [row, wordsOf(row.dataset.words)]));
const known = new Set([...texts.values()].flat());

// A whole word finds only itself, and one that is still being typed finds all that start with it.
const has = (row, typed) => texts.get(row).some((word) => (known.has(typed) ? word === typed : word.startsWith(typed)));

function order(key) {
  const byFigure = (a, b) => b.dataset[key] - a.dataset[key] || b.dataset.size - a.dataset.size;
  const byName = (a, b) => a.dataset[key].localeCompare(b.dataset[key]);
  const compare = ["effect", "size"].includes(key) ? byFigure : byName;
  return (a, b) => !a.dataset[key] - !b.dataset[key] || compare(a, b);
}

function update() {
  const { search, sort, ...filters } = Object.fromEntries(new FormData(form));
  const values = (row, key) => row.dataset[key].toLowerCase().split("\n");
  for (const row of rows) {
    row.hidden =
      !wordsOf(search).every((word) => has(row, word)) ||
      !Object.entries(filters).every(([key, value]) => !value || values(row, key).includes(value.toLowerCase()));
  }
  for (const row of sort ? [...rows].sort(order(sort)) : rows) row.parentNode.append(row);
  const shown = rows.filter((row) => !row.hidden).length;
  form.querySelector("output").textContent = shown ? `${shown} of ${rows.length}` : "Nothing matches";
}

const isAnchor = () => /^#[^=]+$/.test(location.hash);

// An anchor keeps the address, so the choices also go into the history's own state.
function keep(address) {
  const chosen = `${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  history.replaceState(chosen, "", address ?? (chosen ? `#${chosen}` : location.pathname + location.search));
  try {
    sessionStorage.setItem("leaklab.overview", chosen);
  } catch {} // A browser may forbid it, and only the pages' link back needs it.
}

function restore() {
  form.reset();
  for (const [key, value] of new URLSearchParams(isAnchor() ? (history.state ?? "") : location.hash.slice(1))) {
    const field = form.elements.namedItem(key);
    if (field) field.value = value;
    if (field?.selectedIndex < 0) field.selectedIndex = 0;
  }
  update();
  keep(location.href);
}

form.addEventListener("input", () => (update(), keep()));
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", () => (isAnchor() && history.state === null ? keep(location.href) : restore()));
form.hidden = false;
restore();
// A browser puts back a form's own idea of its fields after the page's scripts have run.
addEventListener("pageshow", restore);
