const search = document.querySelector("#calls input");
if (search) {
  const list = document.querySelector("#calls .code");
  const rows = [...list.children].map((row) => [row, row.textContent.toLowerCase()]);
  const blamed = document.getElementById("blamed");
  const showFailure = () => {
    list.scrollTop = blamed ? blamed.offsetTop - list.clientHeight / 2 : list.scrollHeight;
  };
  search.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const [row, text] of rows) row.hidden = !words.every((word) => text.includes(word));
    const shown = rows.filter(([row]) => !row.hidden).length;
    document.querySelector("#calls output").value = words.length ? `${shown} of ${rows.length}` : "";
    if (!words.length) showFailure();
  });
  showFailure();
}

const copy = document.querySelector("#reproducer button");
if (copy && navigator.clipboard) {
  copy.hidden = false;
  copy.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.querySelector("#reproducer pre").textContent);
    copy.textContent = "Copied";
  });
}

const plot = document.getElementById("plot");
if (plot) {
  const span = document.getElementById("span");
  const view = span.viewBox.baseVal;
  const [left, width] = [view.x, view.width];
  const [from, to] = [Number(plot.dataset.from), Number(plot.dataset.to)];
  const times = [...plot.querySelectorAll(".time")].map((label) => [label, label.textContent]);
  const selection = document.createElementNS(plot.namespaceURI, "rect");
  selection.id = "selection";
  selection.setAttribute("height", view.height);
  // How far across the plot the pointer is, from 0 to 1.
  const across = (event) => {
    const point = new DOMPoint(event.clientX, 0).matrixTransform(plot.getScreenCTM().inverse());
    return Math.min(1, Math.max(0, (point.x - left) / width));
  };
  const show = (x, shown) => {
    [view.x, view.width] = [x, shown];
    const digits = Math.min(9, Math.max(0, 2 - Math.floor(Math.log10(((to - from) * shown) / width))));
    times.forEach(([label, whole], index) => {
      const seconds = from + ((x - left + (shown * index) / (times.length - 1)) / width) * (to - from);
      label.textContent = shown === width ? whole : `${seconds.toFixed(digits)} s`;
    });
    plot.querySelector("text.failure")?.setAttribute("opacity", Number(shown === width));
  };
  let start = null;
  plot.addEventListener("pointerdown", (event) => {
    start = across(event);
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    if (start === null) return;
    selection.setAttribute("x", left + Math.min(start, across(event)) * width);
    selection.setAttribute("width", Math.abs(across(event) - start) * width);
    plot.append(selection);
  });
  plot.addEventListener("pointerup", (event) => {
    const share = start === null ? 0 : Math.abs(across(event) - start);
    if (share > 0.01) show(view.x + Math.min(start, across(event)) * view.width, share * view.width);
    selection.remove();
    start = null;
  });
  plot.addEventListener("dblclick", () => show(left, width));
  document.getElementById("zooming").hidden = false;
}
