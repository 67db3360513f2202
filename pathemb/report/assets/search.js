// Finding nodes by name or key, whatever their letter case, accents, punctuation and order of words.

const PLAIN_LETTERS = { ß: "ss", ø: "o", ł: "l", đ: "d", ı: "i", æ: "ae", œ: "oe" };

function folded(text) {
  return text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[ßøłđıæœ]/g, (letter) => PLAIN_LETTERS[letter])
    .replace(/[\s_.,;:()'"’-]+/g, " ")
    .trim();
}

function spellings(node) {
  const texts = [node.name, node.key];
  const umlautsSpelledOut = texts.map((text) => text.normalize("NFD").replace(/\u0308/g, "e"));
  return [...new Set([...texts, ...umlautsSpelledOut].map(folded))];
}

const NO_MATCH = Infinity;

/** 0 for the whole name, 1 for whole words, 2 for the starts of words, and 3 for any part. */
function distance(spelling, wanted, words) {
  if (!words.every((word) => spelling.includes(word))) return NO_MATCH;
  if (spelling === wanted) return 0;
  const spaced = ` ${spelling} `;
  if (words.every((word) => spaced.includes(` ${word} `))) return 1;
  if (words.every((word) => spaced.includes(` ${word}`))) return 2;
  return 3;
}

/** The nodes that match, best first. Equally good ones keep their order. */
function findNodes(nodes, query) {
  const typed = query.trim();
  if (!typed) return [];
  const wanted = folded(typed);
  const words = wanted.split(" ");
  const rank = (node) => {
    if (node.name === typed || node.key === typed) return -1;
    if (!wanted) return NO_MATCH;
    node.spellings ??= spellings(node);
    return Math.min(...node.spellings.map((spelling) => distance(spelling, wanted, words)));
  };
  return nodes
    .map((node) => ({ node, rank: rank(node) }))
    .filter((match) => match.rank !== NO_MATCH)
    .sort((a, b) => a.rank - b.rank)
    .map((match) => match.node);
}
