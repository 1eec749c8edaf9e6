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
