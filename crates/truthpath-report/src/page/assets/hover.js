// Values under the pointer, a finger or the arrow keys. `draw/hover.rs` writes the areas.

function addHover() {
  const AREA = ".hover rect";
  const GAP = 8;
  const tip = element("div", { className: "tip", role: "status", hidden: true });
  document.body.append(tip);
  const texts = new WeakMap();
  let current = null;

  /** The area's title, which is taken away so that the browser does not show it as well. */
  function textOf(area) {
    if (!texts.has(area)) texts.set(area, area.textContent);
    area.replaceChildren();
    return texts.get(area);
  }

  function swatch(area, label) {
    const entries = [...area.closest("figure").querySelectorAll(".legend li")];
    const entry = entries.find((one) => one.lastChild.textContent === label);
    return entry?.firstChild.cloneNode(true) ?? "";
  }

  function fill(area) {
    const [heading, ...lines] = textOf(area).split("\n");
    const datasets = area.closest(".hover").dataset.sets.split("\t");
    const series = area.dataset.series?.split(" ") ?? [];
    const rows = lines
      .filter((_, line) => !hiddenDatasets.has(datasets[series[line]]))
      .map((line) => {
        const [label, reading] = line.split("\t");
        const name = element("span", { className: "name" }, swatch(area, label), label);
        return element("div", {}, name, element("span", {}, reading));
      });
    tip.replaceChildren(element("strong", {}, heading), ...rows);
  }

  /** Beside the area if there is room, and else above or below it. */
  function place(area, pointer) {
    const { clientWidth, clientHeight } = document.documentElement;
    const { width, height } = tip.getBoundingClientRect();
    const box = area.getBoundingClientRect();
    const within = (start, size, room) => Math.max(4, Math.min(start, room - size - 4));
    let left = box.right + GAP + width < clientWidth ? box.right + GAP : box.left - GAP - width;
    let top = (pointer?.clientY ?? box.top + box.height / 2) - height / 2;
    if (left < 0) {
      left = box.left + (box.width - width) / 2;
      top = box.top > clientHeight - box.bottom ? box.top - GAP - height : box.bottom + GAP;
    }
    const shift = [within(left, width, clientWidth), within(top, height, clientHeight)];
    tip.style.translate = `${Math.round(shift[0])}px ${Math.round(shift[1])}px`;
  }

  function show(area, pointer) {
    if (area !== current) {
      current?.classList.remove("current");
      area?.classList.add("current");
      current = area;
      if (area) fill(area);
    }
    tip.hidden = !area;
    if (area) place(area, pointer);
  }

  function step(event) {
    if (event.key === "Escape") return show(null);
    const all = event.currentTarget.querySelectorAll(AREA);
    const areas = [...all].filter((area) => !area.closest(".off"));
    const [at, last] = [areas.indexOf(current), areas.length - 1];
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(areas[Math.max(0, Math.min(to, last))] ?? null);
  }

  for (const type of ["pointermove", "pointerdown"]) {
    document.addEventListener(type, (event) => show(event.target.closest?.(AREA) ?? null, event));
  }
  // A finger leaves as soon as it lifts, and its values should stay.
  document.documentElement.addEventListener("pointerleave", (event) => {
    if (event.pointerType !== "touch") show(null);
  });
  for (const type of ["scroll", "datasetschange"]) document.addEventListener(type, () => show(null));
  for (const panel of document.querySelectorAll(".panels > svg")) {
    panel.setAttribute("tabindex", 0);
    panel.addEventListener("keydown", step);
  }
  document.addEventListener("focusout", (event) => {
    if (event.target.contains(current)) show(null);
  });
}

addHover();

