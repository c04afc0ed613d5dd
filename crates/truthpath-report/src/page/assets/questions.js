// The table of questions. Only one page of it is in the document. `question_table.rs` writes the data.

const PAGE_ROWS = 50;
const ANSWERS_SHOWN = 3;
const MISSING = 255;
const GRADES = new Map([[true, "correct"], [false, "wrong"], [null, "left out"]]);
const SIGNS = { correct: "✓ ", wrong: "✗ ", "left out": "" };
/** Rows of a lower key come first. */
const ORDERS = {
  most: (row) => -row.before,
  least: (row) => row.before,
  moved: (row) => -Math.abs(row.after - row.before),
};

function counted(number) {
  return number.toLocaleString("en");
}

function readRows({ asked, sets }) {
  const shared = asked.map(([id, question, answers]) => ({ id, question, answers, text: null }));
  return sets.flatMap((set) => {
    set.scores = atob(set.scores);
    return set.rows.map(([number, reply, correct, note, reasoning], index) => ({
      set, index, reply, note, reasoning, asked: shared[number], grade: GRADES.get(correct), text: null,
      layer: 0, before: MISSING, after: MISSING, group: "",
    }));
  });
}

/** Gives the row the percentages and the group that it has at a layer. */
function moveToLayer(row, layer) {
  const { layers, scores } = row.set;
  const at = 2 * (row.index * layers + layer);
  row.layer = layer;
  row.before = layer < layers ? scores.charCodeAt(at) : MISSING;
  row.after = layer < layers ? scores.charCodeAt(at + 1) : MISSING;
  const flips = row.before < 50 !== row.after < 50;
  row.group = row.before === MISSING ? "" : flips ? "Q-Anchored" : "A-Anchored";
}

function holdsWord(row, word) {
  const { asked } = row;
  asked.text ??= folded([asked.id, asked.question.join(""), asked.answers.join("\n")].join("\n"));
  row.text ??= folded(row.reply.join(""));
  return matches(asked.text, word) || matches(row.text, word);
}

function sorted(rows, key) {
  const scored = rows.filter((row) => row.group).sort((a, b) => key(a) - key(b));
  return scored.concat(rows.filter((row) => !row.group));
}

function tally(found, total) {
  const graded = found.filter((row) => row.grade !== "left out");
  const correct = graded.filter((row) => row.grade === "correct").length;
  const count = `${counted(found.length)} of ${counted(total)} questions`;
  if (graded.length === 0) return count;
  // Rounded as `fixed` in `text.rs` does.
  const percent = Math.round(100 * (correct / graded.length) * 10) / 10;
  return `${count}; ${counted(correct)} correct (${percent.toFixed(1)}%)`;
}

function markedText(pieces) {
  const text = element("div", { className: "text", dir: "auto" });
  pieces.forEach((piece, index) => text.append(index % 2 ? element("mark", {}, piece) : piece));
  return text;
}

function foldedReasoning(text) {
  return text ? element("details", {}, element("summary", {}, "Reasoning"), markedText([text])) : "";
}

/** Those that the search found come first, so that they are in view. */
function goldAnswers(all, words) {
  const isFound = (answer) => words.some((word) => matches(folded(answer), word));
  const answers = [...all].sort((a, b) => isFound(b) - isFound(a));
  const [first, rest] = [answers.slice(0, ANSWERS_SHOWN), answers.slice(ANSWERS_SHOWN)];
  const summary = element("summary", {}, `${counted(rest.length)} more`);
  const more = rest.length ? element("details", {}, summary, rest.join("; ")) : "";
  return element("div", { className: "text", dir: "auto" }, first.join("; "), more && " ", more);
}

function tableRow(row, source, words) {
  const cell = (className, ...children) => element("td", { className }, ...children);
  const small = (...children) => element("small", {}, ...children);
  const probability = (percentage) => (percentage / 100).toFixed(2);
  const probe = row.group ? `${probability(row.before)} → ${probability(row.after)}` : "no probe";
  const scores = row.grade === "left out" && !row.group ? [] : [probe, small(`layer ${row.layer}`)];
  const grade = element("span", { className: row.grade }, SIGNS[row.grade] + row.grade);
  const id = element("span", { className: "id" }, row.asked.id);
  const made = element(
    "tr",
    {},
    cell("question", markedText(row.asked.question), small(`${source}, id `, id)),
    cell("reply", foldedReasoning(row.reasoning), markedText(row.reply)),
    cell("gold", goldAnswers(row.asked.answers, words)),
    cell("grade", grade, small(row.note)),
    cell("probe number", ...scores),
    cell("group", row.group),
  );
  for (const text of made.querySelectorAll(".text, .id")) markHits(text, words);
  return made;
}

function addQuestionTable(root) {
  const data = JSON.parse(root.querySelector("script").textContent);
  const rows = readRows(data);
  const form = root.querySelector("form");
  const { search, model, dataset, layer, group, grade, order } = form.elements;
  const { count, previous, page, pages, next } = form.elements;
  const [models, datasets] = [model, dataset].map((select) => [...select.options].slice(1));
  let [found, words] = [[], []];

  function source(set) {
    const name = datasets[set.dataset].text;
    return models.length > 1 ? `${models[set.model].text} on ${name}` : name;
  }

  function turnTo(wanted) {
    const last = Math.max(1, Math.ceil(found.length / PAGE_ROWS));
    const number = Math.max(1, Math.min(Math.floor(wanted) || 1, last));
    [page.value, page.max, pages.value] = [number, last, `of ${counted(last)}`];
    [previous.disabled, next.disabled] = [number === 1, number === last];
    const shown = found.slice((number - 1) * PAGE_ROWS, number * PAGE_ROWS);
    form.querySelector("tbody").replaceChildren(...shown.map((row) => tableRow(row, source(row.set), words)));
    form.querySelector(".scroll").scrollTop = 0;
  }

  function filter() {
    for (const option of datasets) option.disabled = hiddenDatasets.has(option.dataset.set);
    if (dataset.selectedOptions[0].disabled) dataset.value = "";
    const allows = (select, value) => select.value === "" || select.value === String(value);
    const isChosen = (set) =>
      allows(model, set.model) && allows(dataset, set.dataset) && !datasets[set.dataset].disabled;
    const sets = new Set(data.sets.filter(isChosen));
    const [atLayer, inGroup, ofGrade] = [layer.value, group.value, grade.value];
    const allowed = rows.filter((row) => {
      if (!sets.has(row.set) || (ofGrade && row.grade !== ofGrade)) return false;
      moveToLayer(row, atLayer ? Number(atLayer) : row.set.best);
      return !inGroup || row.group === inGroup;
    });
    // Whole words come first, so that the id q10 does not find q100 as well.
    for (const isUnfinished of [false, true]) {
      words = searchPatterns(search.value, isUnfinished);
      found = allowed.filter((row) => words.every((word) => holdsWord(row, word)));
      if (found.length > 0) break;
    }
    if (order.value) found = sorted(found, ORDERS[order.value]);
    count.value = tally(found, rows.length);
    turnTo(1);
  }

  const layers = Math.max(0, ...data.sets.map((set) => set.layers));
  for (let number = 0; number < layers; number++) layer.append(new Option(number));
  model.parentElement.hidden = models.length < 2;
  dataset.parentElement.hidden = datasets.length < 2;
  form.querySelector(".filters").addEventListener("input", filter);
  document.addEventListener("datasetschange", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  page.addEventListener("change", () => turnTo(page.valueAsNumber));
  previous.addEventListener("click", () => turnTo(page.valueAsNumber - 1));
  next.addEventListener("click", () => turnTo(page.valueAsNumber + 1));
  form.hidden = false;
  filter();
}

document.querySelectorAll(".questions").forEach(addQuestionTable);
