// A chart's points, and their values under the pointer, on a tap and with the arrow keys.
const figure = (value) => value.toLocaleString("en", { maximumFractionDigits: 3 });

// Each point that is shown: where it is drawn, its words, and its row for a CSV file.
function pointsOf({ element, view, spec, data }) {
  const [factor, unit, hidden] = ["factor", "unit", "hidden"].map((name) => view.signal(name));
  const rows = spec.data.values.filter((row) => !hidden.includes(row.arm));
  const size = (value) => figure(value / factor) + (unit === "count" ? "" : ` ${unit}`);
  if (element.matches(".time")) {
    return rows.map(({ arm, run, s, bytes }) => ({
      arm, x: s, y: bytes / factor,
      text: `${data.labels[arm]}, run ${run}, at ${s} s: ${size(bytes)}`,
      row: { arm: data.labels[arm], run, time_s: s, tree_memory_bytes: bytes },
    }));
  }
  const [counter, names, starts] = ["counter", "names", "starts"].map((name) => view.signal(name));
  const added = view.signal("axis") === "added";
  const column = counter + (added ? "_added" : "");
  return rows
    .filter((row) => row[counter] && (hidden.length || !data.sharedX || row.x <= data.sharedX))
    .map(({ arm, x, [counter]: levels }) => {
      const [low, median, high] = levels.map((level) => level - (starts[arm] ?? 0));
      const range = low === high ? "" : ` (runs: ${figure(low / factor)} to ${size(high)})`;
      return {
        arm, x, y: median / factor,
        text: `${data.labels[arm]}, ${names[x] ?? `${data.xTitle.toLowerCase()} ${figure(x)}`}: ${size(median)}${added ? " added" : ""}${range}`,
        row: { arm: data.labels[arm], [names.length ? "phase" : "step"]: names[x] ?? x, [column]: median, lowest: low, highest: high },
      };
    });
}

function showValues(chart) {
  const { element, view } = chart;
  const marker = Object.assign(document.createElement("div"), { className: "marker", hidden: true });
  const tip = Object.assign(document.createElement("output"), { className: "tip" });
  element.append(marker, tip);
  const placed = () => {
    const [left, top] = view.origin().map((offset) => offset + chart.spec.padding);
    return pointsOf(chart).map((point) => ({ ...point, left: left + view.scale("x")(point.x), top: top + view.scale("y")(point.y) }));
  };
  let current = null;
  const show = (point) => {
    current = point;
    marker.hidden = !point;
    tip.textContent = point?.text ?? "";
    if (!point) return;
    Object.assign(marker.style, { left: `${point.left}px`, top: `${point.top}px` });
    tip.style.left = 0;
    const left = Math.max(0, Math.min(point.left - tip.offsetWidth / 2, element.clientWidth - tip.offsetWidth - 1));
    const above = point.top - tip.offsetHeight - 10;
    Object.assign(tip.style, { left: `${left}px`, top: `${above < 0 ? point.top + 10 : above}px` });
  };
  // Of equals the last, which is drawn on top.
  const nearest = (points, distance) => points.reduce((a, b) => (distance(b) <= distance(a) ? b : a), points[0]);
  element.onpointermove = element.onpointerdown = ({ clientX, clientY }) => {
    const box = element.getBoundingClientRect();
    show(nearest(placed(), ({ left, top }) => Math.hypot(box.left + left - clientX, box.top + top - clientY)));
  };
  element.onpointerleave = ({ pointerType }) => pointerType === "mouse" && show(null);
  element.onblur = () => show(null);
  element.onkeydown = (event) => {
    const [along, across] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
    if (event.key === "Escape") show(null);
    if (along === undefined) return;
    event.preventDefault();
    const points = placed();
    const arms = Object.keys(chart.data.labels).filter((arm) => points.some((point) => point.arm === arm));
    const arm = current ? arms.at((arms.indexOf(current.arm) + across) % arms.length) : arms[0];
    const x = current?.x ?? 0;
    const ahead = points.filter((point) => point.arm === arm && (!current || !along || (point.x - x) * along > 0));
    show(nearest(ahead, (point) => Math.abs(point.x - x)) ?? current);
  };
  return () => show(null);
}
