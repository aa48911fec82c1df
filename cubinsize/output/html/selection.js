// Select the visible cells by subset, search and zoom.

const VIEWS = {
  namespace: ["Namespace", ["namespace", "template", "operation", "item"]],
  template: ["Template", ["template", "operation", "item"]],
  operation: ["Operation", ["operation", "template", "item"]],
  source: ["Source", ["source", "template", "operation", "item"]],
  arch: ["Architecture", ["arch", "template", "operation", "item"]],
  file: ["File", ["file", "template", "operation", "item"]],
  category: ["Category", ["category", "template", "operation", "item"]],
};

// A search uses the first of these keys that has a match, and offers the others.
const SEARCH_KEYS = {
  item: "name",
  source: "source",
  file: "file",
  arch: "architecture",
  template: "template",
  namespace: "namespace",
  operation: "operation",
};

const allCells = [...cells.item.keys()];
const lowerCaseLabels = {};

/** Test whether `segments` occur in `name` in order, as --match does with `*`. */
function containsInOrder(name, segments) {
  let index = 0;
  return segments.every((segment) => {
    const matches = name.indexOf(segment, index);
    index = matches + segment.length;
    return matches >= 0;
  });
}

/** Return the matching labels by key. Without an exact match, match the pattern's words. */
function searchLabels(pattern) {
  function findMatches(names, segments) {
    const matches = Object.keys(SEARCH_KEYS).map((key) => {
      const keyLabels = names(key);
      return [
        key,
        new Set(
          [...keyLabels.keys()].filter(
            (index) => keyLabels[index] && containsInOrder(keyLabels[index], segments),
          ),
        ),
      ];
    });
    return new Map(matches.filter(([, matches]) => matches.size));
  }
  const exact = findMatches((key) => labels[key], pattern.split("*"));
  const words = pattern
    .toLowerCase()
    .replace(/ #\d+$/, "")
    .match(/[\p{L}\p{N}_]+/gu);
  if (exact.size || !words) return exact;
  return findMatches(
    (key) => (lowerCaseLabels[key] ??= labels[key].map((name) => name.toLowerCase())),
    words,
  );
}

function filterCells(members, key, requested) {
  const column = getKeyColumn(key);
  return members.filter((cell) => requested.has(column[cell]));
}

/** Map each cell to the first of `candidates` with its item's name, merging duplicate names. */
function mergeDuplicateNames(candidates) {
  const first = new Map(candidates.toReversed().map((item) => [items.name[item], item]));
  if (first.size === candidates.length) return cells.item;
  return cells.item.map((item) => first.get(items.name[item]) ?? item);
}

function selectCells(state, matches) {
  const set = data.sets[state.only];
  let members = allCells;
  if (set?.items) members = filterCells(members, "item", new Set(set.items));
  else if (set) members = filterCells(members, "cause", new Set([set.cause]));
  const searchKey = matches?.has(state.in) ? state.in : matches?.keys().next().value;
  if (matches) members = searchKey ? filterCells(members, searchKey, matches.get(searchKey)) : [];

  const leaves = set?.counts_names ? mergeDuplicateNames(set.items) : cells.item;
  const everything = new Group(members, [], [], leaves);
  const path = parsePath(state.path);
  for (const [key, label] of path) members = filterCells(members, key, new Set([label]));
  const levels = VIEWS[state.view][1].filter((level) => !path.some(([key]) => key === level));
  const zoomed = new Group(members, path, levels, leaves);
  const smaller = rankByArea(zoomed.children, state.metric).slice(state.after);
  const isTruncated = state.after > 0 && smaller.length > 0;
  const sortMembers = () => [...Int32Array.from(smaller.flatMap((group) => group.members)).sort()];
  const visible = isTruncated ? zoomed.with(sortMembers()) : zoomed;
  const hasHiddenMatches = everything.members.length > visible.members.length;
  return {
    visible,
    smaller: isTruncated ? smaller.length : 0,
    searchKey,
    matches: everything,
    hasHiddenMatches,
  };
}

/** Parse a zoom path such as `file:2,template:17`, ignoring invalid steps. */
function parsePath(text) {
  const steps = text.split(",").map((step) => step.split(":"));
  const isValid = ([key, label]) =>
    Object.hasOwn(VIEWS, key) &&
    (label === `${NONE}` || labels[key][label]?.constructor === String);
  return steps.filter(isValid).map(([key, label]) => [key, Number(label)]);
}

function formatPath(path) {
  return path.map((step) => step.join(":")).join(",");
}
