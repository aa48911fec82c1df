// Short names. The significant part of a name depends on the other names in the view.

const ELLIPSIS = "\u2026";
const MIN_ELIDED_LENGTH = 21; // a few flags are more informative than an ellipsis
const TOKEN =
  /(?:\(anonymous namespace\)|(?:unsigned |signed |long )*[\w'.+$#-]+|[^])(?:[^\w'.+$#(-]|\((?!anon))*/g;
const NAMESPACE = /^(?:\w+|\(anonymous namespace\))::$/;
const LAMBDA_NOISE = /^(?:operator\(|const::)/;
const WORD_BOUNDARY = /(?<=[a-z])(?=[A-Z])|(?<=[^_]_|::|,|\w<|\/)(?=\w)|(?=\.[a-z])/;

const tokenLists = new Map();

/** Split the name of `item` into identifiers, each with its trailing punctuation. */
function getTokens(item) {
  if (!tokenLists.has(item)) tokenLists.set(item, labels.item[item].match(TOKEN) ?? []);
  return tokenLists.get(item);
}

/** Return, for each token list, the indices where it diverges from another. */
function findDivergingIndices(lists) {
  const indices = lists.map(() => []);
  const pending = [[[...lists.keys()], 0]];
  while (pending.length) {
    const [duplicates, tokenIndex] = pending.pop();
    const tokens = Object.fromEntries(duplicates.map((index) => [index, lists[index][tokenIndex]]));
    for (const [token, branch] of partition(duplicates, tokens)) {
      if (token === undefined) continue;
      if (branch.length < duplicates.length)
        for (const index of branch) indices[index].push(tokenIndex);
      if (branch.length > 1) pending.push([branch, tokenIndex + 1]);
    }
  }
  return indices;
}

/**
 * Return each function's name as [text, isDistinguishing] segments: its template's name, the tokens
 * that distinguish it, and as many others as fit in about `characters`.
 */
function shortenNames(functions, characters) {
  const lists = functions.map(getTokens);
  const templates = functions.map((item) => items.template[item]);
  const names = [];
  for (const siblings of partition(functions.keys(), templates).values()) {
    const diverging = findDivergingIndices(siblings.map((index) => lists[index]));
    siblings.forEach(
      (index, n) => (names[index] = shortenName(lists[index], new Set(diverging[n]), characters)),
    );
  }
  // Two templates can differ in their namespaces alone, and an ellipsis can hide a difference.
  for (const duplicates of partition(names.keys(), names.map(joinSegments)).values()) {
    if (new Set(duplicates.map((index) => items.name[functions[index]])).size < 2) continue;
    const diverging = findDivergingIndices(duplicates.map((index) => lists[index]));
    duplicates.forEach(
      (index, n) =>
        (names[index] = lists[index].map((token, p) => [token, diverging[n].includes(p)])),
    );
  }
  return names;
}

function shortenName(tokens, distinguishing, characters) {
  const isMinor = (tokenIndex) =>
    NAMESPACE.test(tokens[tokenIndex]) || LAMBDA_NOISE.test(tokens[tokenIndex]);
  const retained = new Set(distinguishing);
  for (let tokenIndex of distinguishing) {
    while (tokenIndex < tokens.length - 1 && NAMESPACE.test(tokens[tokenIndex])) tokenIndex++;
    retained.add(tokenIndex); // keep the name that the namespace qualifies
  }
  let remainingLength =
    characters - [...retained].reduce((sum, tokenIndex) => sum + tokens[tokenIndex].length, 0);
  let [depth, hasHead, isFull, skipped] = [0, false, false, ""];
  const segments = [];
  for (const [tokenIndex, token] of tokens.entries()) {
    if (!retained.has(tokenIndex) && isMinor(tokenIndex)) continue;
    if (!retained.has(tokenIndex) && hasHead) isFull ||= (remainingLength -= token.length) < 0;
    if (!retained.has(tokenIndex) && isFull) skipped += token;
    else {
      if (skipped) segments.push([skipped.length > MIN_ELIDED_LENGTH ? ELLIPSIS : skipped, false]);
      segments.push([token, distinguishing.has(tokenIndex)]);
      skipped = "";
    }
    hasHead = true;
    depth += token.split("<").length - token.split(">").length;
    // The parameters mostly repeat the arguments.
    isFull ||= depth === 0 && token.includes("(");
  }
  return skipped ? [...segments, [ELLIPSIS, false]] : segments;
}

/** Return the parts of `name`, with <wbr> elements where it may wrap. */
function insertWordBreaks(name) {
  return name.split(WORD_BOUNDARY).flatMap((word) => [word, createElement("wbr")]);
}

function joinSegments(segments) {
  return segments.map(([text]) => text).join("");
}

function getFullName({ key, label }) {
  return labels[key][label];
}

/** Return a name that fits a tile or a breadcrumb. */
function getShortName(group) {
  const name = getFullName(group);
  if (group.isLeaf && isFunction(group.label))
    return joinSegments(shortenNames([group.label], 60)[0]);
  if (group.key === "template" || group.key === "operation") return name.split("::").at(-1);
  return group.key === "namespace" ? name : name.split("/").at(-1);
}

/** Return the short name of each group, extended where two would be equal. */
function getShortNames(groups) {
  const functions = groups.filter((group) => group.isLeaf && isFunction(group.label));
  const short = shortenNames(
    functions.map((group) => group.label),
    30,
  );
  const shortNameByGroup = new Map(
    functions.map((group, index) => [group, joinSegments(short[index])]),
  );
  const names = groups.map((group) => shortNameByGroup.get(group) ?? getShortName(group));
  const duplicates = partition(names.keys(), names);
  return names.map((name, index) => {
    const others = duplicates.get(name).filter((other) => other !== index);
    if (!others.length || shortNameByGroup.has(groups[index])) return name;
    return findUniqueSuffix(
      getFullName(groups[index]),
      others.map((other) => getFullName(groups[other])),
    );
  });
}

/** Return the shortest suffix of a path or qualified name that `others` do not share. */
function findUniqueSuffix(name, others) {
  const parts = name.split(/(?<=\/|::)/);
  const ends = parts.map((_, index) => parts.slice(index).join(""));
  return ends.findLast((end) => !others.some((other) => other.endsWith(end))) ?? name;
}

function formatList(names, maximum = 3) {
  const hiddenCount = names.length - maximum;
  return (
    names.slice(0, maximum).join(", ") +
    (hiddenCount > 0 ? ` and ${integerFormat.format(hiddenCount)} more` : "")
  );
}
