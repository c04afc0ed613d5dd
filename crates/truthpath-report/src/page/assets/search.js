// Finding whole words in a text, and showing where they are.

/** A letter or digit of a script that puts spaces between its words. */
const IN_WORD = /(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}ー])[\p{L}\p{N}]/u;

/** Without case and accents. */
function folded(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replaceAll("ς", "σ");
}

/** A pattern for each word of the query, which matches folded text. */
function searchPatterns(query) {
  return folded(query).split(/\s+/).filter(Boolean).map((word) => {
    const letters = [...word];
    const before = IN_WORD.test(letters[0]) ? `(?<!${IN_WORD.source})` : "";
    const after = IN_WORD.test(letters.at(-1)) ? `(?!${IN_WORD.source})` : "";
    return new RegExp(before + word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + after, "gu");
  });
}

function matches(foldedText, pattern) {
  return foldedText.search(pattern) >= 0;
}

/** Marks every match in an element's text, also one that runs across its children. */
function markHits(root, patterns) {
  if (patterns.length === 0) return;
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  const text = nodes.flatMap((node) => [...node.data].map(folded)).join("");
  const isHit = new Uint8Array(text.length);
  for (const match of patterns.flatMap((pattern) => [...text.matchAll(pattern)])) {
    isHit.fill(1, match.index, match.index + match[0].length);
  }
  let at = 0;
  for (const node of nodes) {
    const runs = [];
    for (const letter of node.data) {
      const { length } = folded(letter);
      // An accent folds to nothing, and stays with its letter.
      const hit = isHit[length ? at : at - 1];
      if (runs.at(-1)?.hit !== hit || runs.length === 0) runs.push({ hit, text: "" });
      runs.at(-1).text += letter;
      at += length;
    }
    node.replaceWith(...runs.map(({ hit, text }) => (hit ? element("mark", { className: "hit" }, text) : text)));
  }
}

