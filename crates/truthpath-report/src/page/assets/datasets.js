// A switch for each dataset that some `data-set` attribute names.

const hiddenDatasets = new Set();

function addDatasetSwitches() {
  const parts = new Map();
  for (const part of document.querySelectorAll("[data-set]")) {
    const name = part.dataset.set;
    if (!parts.has(name)) parts.set(name, []);
    parts.get(name).push(part);
  }
  if (parts.size < 2) return;

  const switches = [...parts.keys()].map((name) => {
    const box = element("input", { type: "checkbox", checked: true, autocomplete: "off" });
    box.addEventListener("change", () => {
      if (box.checked) hiddenDatasets.delete(name);
      else hiddenDatasets.add(name);
      for (const part of parts.get(name)) part.classList.toggle("off", !box.checked);
      document.dispatchEvent(new Event("datasetschange"));
    });
    return element("label", {}, box, name);
  });
  const title = element("span", {}, "Datasets");
  const bar = { className: "datasets", role: "group", ariaLabel: "Datasets to show" };
  document.querySelector("main").prepend(element("div", bar, title, ...switches));
}

addDatasetSwitches();

