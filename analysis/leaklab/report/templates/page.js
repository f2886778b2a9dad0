// What any page may have: commands to copy, a link back to the overview, and flame graphs.
for (const block of document.querySelectorAll("pre.command")) {
  const button = Object.assign(document.createElement("button"), { textContent: "Copy", ariaLive: "polite" });
  button.onclick = async () => {
    const code = block.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // There is no clipboard on plain http.
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  block.append(button);
}

try {
  const chosen = sessionStorage.getItem("leaklab.overview");
  if (chosen) document.querySelectorAll(".overview-link").forEach((link) => (link.hash = chosen));
} catch {} // A browser may forbid it.

for (const graph of document.querySelectorAll(".flames")) {
  const boxes = [...graph.querySelectorAll("button")];
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = getComputedStyle(graph).font;
  const label = () =>
    boxes.map((box) => [box, box.clientWidth - 2]).forEach(([box, room]) => {
      box.textContent = box.dataset.texts.split("\n").find((text) => pen.measureText(text).width <= room) ?? "";
    });
  const tell = (box) => (graph.querySelector("output").textContent = box.ariaLabel);
  const enter = (box) => boxes.forEach((other) => (other.tabIndex = other === box ? 0 : -1));
  let zoomed = null;
  const zoom = (box) => {
    zoomed = box === zoomed ? null : box;
    for (const { parentNode: part } of boxes) {
      part.classList.toggle("whole", part.contains(zoomed));
      part.hidden = Boolean(zoomed) && !part.contains(zoomed) && !zoomed.parentNode.contains(part);
    }
    label();
  };
  for (const box of boxes) {
    const part = box.parentNode;
    box.onclick = () => (zoom(box), tell(box));
    box.onpointerenter = () => tell(box);
    box.onfocus = () => (enter(box), tell(box));
    box.onkeydown = (event) => {
      const next = {
        ArrowUp: part.parentNode.parentNode,
        ArrowDown: box.nextElementSibling?.firstElementChild,
        ArrowLeft: part.previousElementSibling,
        ArrowRight: part.nextElementSibling,
      };
      if (event.key === "Escape") zoom(null);
      if (!(event.key in next)) return;
      event.preventDefault();
      next[event.key]?.querySelector(":scope > button")?.focus();
    };
  }
  enter(boxes[0]);
  new ResizeObserver(label).observe(graph);
}
