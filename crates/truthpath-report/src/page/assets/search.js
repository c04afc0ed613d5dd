// Finding whole words in a text, and showing where they are.

/** A letter or digit of a script that puts spaces between its words. */
const IN_WORD = /(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}ー])[\p{L}\p{N}]/u;

/** Without case and accents, and with straight quotes. */
function folded(text) {
  const straight = text.replace(/[‘’‚ʼ´`]/g, "'").replace(/[“”„«»]/g, '"');
  return straight.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replaceAll("ς", "σ");
}

/** The query's words, and its phrases in double quotes. Single quotes around a word are passed over. */
function searchTerms(query) {
  const found = [...folded(query).matchAll(/"([^"]*)"?|[^\s"]+/g)];
  return found.map(([word, phrase]) => phrase?.trim() ?? word.replace(/^'+|'+$/g, "")).filter(Boolean);
}

/** A pattern for each term, which matches folded text. If `isUnfinished`, the last word may go on. */
function searchPatterns(query, isUnfinished) {
  return searchTerms(query).map((term, index, all) => {
    const letters = [...term];
    const mayGoOn = isUnfinished && index === all.length - 1;
    const before = IN_WORD.test(letters[0]) ? `(?<!${IN_WORD.source})` : "";
    const after = IN_WORD.test(letters.at(-1)) && !mayGoOn ? `(?!${IN_WORD.source})` : "";
    const literal = term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
    return new RegExp(before + literal + after, "gu");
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

