// The tiles, their colours and the tooltip.

const HUES = 8; // as many as shell.css has

const GAP = 2; // these are in pixels
const HEADER = 21;
const INSET = 3;
const MIN_TILE_AREA = 150; // smaller tiles are merged into one
const MIN_FRAME = { width: 104, height: 70 }; // smaller groups do not show their content
const LINE_HEIGHT = 14;
const CHARACTER_WIDTH = 6.2; // an average one

const MIN_LINE_LENGTH = 7; // a shorter prefix of a name is useless
const MAX_LINES = 4;
const MAX_DEPTH = 3;
const MAX_TILES = 600; // per group
const MAX_MERGED_SHARE = 0.6; // a group with a larger merged share is drawn as a leaf

const AREA_DESCRIPTIONS = {
  package_bytes: "size in the package",
  stored_bytes: "size on disk",
  bytes: "uncompressed bytes of device code",
  instructions: "instructions",
};

function isAtLeast(box, minimum) {
  return box.width >= minimum.width && box.height >= minimum.height;
}

function getInnerBox({ width, height }) {
  return { x: INSET, y: HEADER, width: width - 2 * INSET, height: height - HEADER - INSET };
}

function getTextCapacity({ width, height }) {
  return {
    characters: (width - GAP - 8) / CHARACTER_WIDTH,
    lines: Math.floor((height - GAP - 4) / LINE_HEIGHT),
  };
}

/** Create a tile. `formatAmount` is called only if its result can fit. */
function createTile(className, box, name, formatAmount) {
  const element = createElement("div", { className: `tile ${className}` });
  Object.assign(element.style, {
    left: `${box.x}px`,
    top: `${box.y}px`,
    width: `${Math.max(box.width - GAP, 1)}px`,
    height: `${Math.max(box.height - GAP, 1)}px`,
  });
  const { characters, lines } = getTextCapacity(box);
  if (name && lines > 0 && characters >= Math.min(name.length + 0.5, MIN_LINE_LENGTH)) {
    const amount = lines > 1 ? formatAmount() : "";
    const hasAmount = amount && characters >= amount.length;
    const wraps = className.startsWith("leaf") && name.length > characters;
    const words = wraps ? insertWordBreaks(name) : [name];
    element.append(
      createElement(
        "p",
        {},
        createElement("b", {}, ...words),
        hasAmount && createElement("span", {}, amount),
      ),
    );
    element.style.setProperty("--lines", Math.min(lines - (hasAmount ? 1 : 0), MAX_LINES));
  }
  return element;
}

/** A template has the same hue in every view, and the largest templates all differ. */
const templateHues = new Map(
  rankByArea(new Group(allCells, [], ["template"], cells.item).children, data.areas[0])
    .filter(({ members }) => isFunction(cells.item[members[0]]))
    .map(({ label }, rank) => [label, rank % HUES]),
);

function drawTreemap({ metric, visible, selected, coloring }) {
  const map = getElement("map");
  const sumAreas = (groups) => groups.reduce((sum, group) => sum + group.getArea(metric), 0);

  function getColorClass(group) {
    if (isDiff) return getDirectionClass(group.getAmount(metric)) + (group.status ? " wholly" : "");
    if (coloring) return `hue-${coloring.hue(group.label) ?? "none"}`;
    if (group.template === undefined) return getColorClass(rankByArea(group.children, metric)[0]);
    return `hue-${templateHues.get(group.template) ?? "none"}`;
  }

  /** Return the tile's title. If space is short, use the argument value of its color. */
  function getTitle(group, name, box) {
    if (!group.isLeaf || !isFunction(group.label)) return name;
    name = coloring?.name(group.label) ?? name.replace(/^\w+(?=<)/, "");
    const { characters, lines } = getTextCapacity(box);
    const isCramped = name.length > 0.8 * characters * Math.min(lines - 1, MAX_LINES);
    return (isCramped && coloring?.value(group.label)?.replace(/^(\w+::)+/, "")) || name;
  }

  /** In a diff, a tile that holds both growth and shrinkage is divided between their colours. */
  function divideTile(element, amount, area) {
    if (!isDiff || Math.abs(amount) === area) return;
    element.classList.add("divided");
    element.style.setProperty("--grown", `${(50 * (area + amount)) / area}%`);
  }

  function createGroupTile(group, name, box, depth) {
    const canNest = depth < MAX_DEPTH && isAtLeast(box, MIN_FRAME);
    const children = canNest ? rankByArea(group.children, metric) : [];
    const inner = getInnerBox(box);
    const isFrame =
      children.length > 0 &&
      !(children.length === 1 && children[0].isLeaf && isFunction(children[0].label)) &&
      sumAreas(splitChildren(children, inner).merged) < MAX_MERGED_SHARE * sumAreas(children);
    const isPlain = isFrame && group.template === undefined;
    const className = `${isFrame ? "frame" : "leaf"} ${isPlain ? "plain" : getColorClass(group)}`;
    const element = createTile(className, box, name && getTitle(group, name, box), () =>
      group.formatAmount(metric),
    );
    element.group = group;
    element.classList.toggle("selected", group.isLeaf && group.label === selected?.label);
    if (isFrame) element.append(...createTiles(group, children, inner, depth + 1));
    else divideTile(element, group.getAmount(metric), group.getArea(metric));
    const label = () => [name, group.formatAmount(metric), group.status].filter(Boolean).join(", ");
    return depth === 1 ? addButton(element, `tile-${group.key}-${group.label}`, label()) : element;
  }

  function createMergedTile(parent, merged, skipped, box, depth) {
    const isTinted = !isDiff && !coloring && parent.template !== undefined;
    const name = `${integerFormat.format(merged.length)} smaller`;
    const mergedGroup = parent.with(merged.flatMap((group) => group.members));
    const tint = isDiff
      ? getDirectionClass(mergedGroup.getAmount(metric))
      : isTinted
        ? getColorClass(parent)
        : "hue-none";
    const element = createTile(`leaf rest ${tint}`, box, name, () =>
      mergedGroup.formatAmount(metric),
    );
    divideTile(element, mergedGroup.getAmount(metric), sumAreas(merged));
    Object.assign(element, { group: parent, skipped: skipped + (depth === 1 ? state.after : 0) });
    return depth === 1 ? addButton(element, "tile-rest", name) : element;
  }

  /** The keyboard and screen readers get one button for a tile and all that is in it. */
  function addButton(element, id, ariaLabel) {
    for (const child of element.children) child.ariaHidden = "true";
    element.append(createElement("button", { id, tabIndex: -1, ariaLabel }));
    return element;
  }

  /** Split `children` into those with their own tile and those that are merged. */
  function splitChildren(children, box) {
    const minimum = (MIN_TILE_AREA * sumAreas(children)) / (box.width * box.height);
    const isLarge = (group, index) =>
      index < MAX_TILES && (group.getArea(metric) >= minimum || !index);
    const large = children.filter(isLarge).length;
    const count = large === children.length - 1 ? children.length : large;
    return { large: children.slice(0, count), merged: children.slice(count) };
  }

  function createTiles(parent, children, box, depth) {
    const { large, merged } = splitChildren(children, box);
    const weights = [...large.map((group) => group.getArea(metric)), sumAreas(merged)].filter(
      Boolean,
    );
    const boxes = squarify(weights, box);
    const hasName = (_, index) => depth === 1 || getTextCapacity(boxes[index]).characters >= 3;
    const named = large.filter(hasName);
    const names = new Map(getShortNames(named).map((name, index) => [named[index], name]));
    return boxes.map((tileBox, index) =>
      index < large.length
        ? createGroupTile(large[index], names.get(large[index]), tileBox, depth)
        : createMergedTile(parent, merged, large.length, tileBox, depth),
    );
  }

  const children = rankByArea(visible.children, metric);
  if (!children.length) {
    map.replaceChildren(
      createElement("p", { className: "empty" }, formatEmptyMessage(metric, visible)),
    );
    return;
  }
  const box = { x: 0, y: 0, width: map.clientWidth + GAP, height: map.clientHeight + GAP };
  map.replaceChildren(...createTiles(visible, children, box, 1));
  (map.querySelector(".selected > button") ?? map.querySelector("button")).tabIndex = 0;
}

function formatEmptyMessage(metric, visible) {
  if (!visible.members.length) return `Nothing ${isDiff ? "that changed " : ""}matches here.`;
  if (isDiff) return `No change in ${AREA_DESCRIPTIONS[metric]}.`;
  if (metric !== "instructions") return `No ${AREA_DESCRIPTIONS[metric]} here.`;
  return "No instruction counts: there is no SASS for sm_35 or later here.";
}

function drawLegend({ metric, visible, coloring }) {
  const createSwatch = (className, text) =>
    createElement("span", {}, createElement("i", { className }), text);
  let meaning = visible.template === undefined ? "Color tells templates apart." : "";
  if (coloring)
    meaning = `Color is ${coloring.argument.title.replace(/^./, (c) => c.toLowerCase())}.`;
  const estimates =
    getElement("map").textContent.includes("~") &&
    createElement("span", {}, "~ marks an estimate.");
  const parts = isDiff
    ? [
        createElement("span", {}, `Area is ${AREA_DESCRIPTIONS[metric]}, gained plus lost.`),
        createSwatch("grew wholly", "added"),
        createSwatch("grew", "grew"),
        createSwatch("shrank", "shrank"),
        createSwatch("shrank wholly", "removed"),
      ]
    : [createElement("span", {}, `Area is ${AREA_DESCRIPTIONS[metric]}. ${meaning}`)];
  getElement("legend").replaceChildren(...[...parts, estimates].filter(Boolean));
}

function showTooltip({ group, skipped }, { clientX, clientY }) {
  const tooltip = getElement("tooltip");
  tooltip.hidden = skipped !== undefined;
  if (tooltip.hidden) return;
  const steps = group.path.slice(0, -1).filter(([, label]) => label !== NONE);
  const inside = steps.map(([key, label]) => getShortName({ key, label }));
  const isLong = group.isLeaf && isFunction(group.label);
  tooltip.replaceChildren(
    createElement("p", { className: "quiet" }, inside.join(" \u203a ")),
    createElement(
      "b",
      {},
      isLong ? joinSegments(shortenNames([group.label], 240)[0]) : getFullName(group),
    ),
    createElement("p", {}, formatMetrics(group)),
  );
  const { clientWidth, clientHeight } = document.documentElement;
  const left = Math.min(clientX + 14, clientWidth - tooltip.offsetWidth - 8);
  const isBelow = clientY + 24 + tooltip.offsetHeight < clientHeight;
  const top = isBelow ? clientY + 18 : clientY - 10 - tooltip.offsetHeight;
  tooltip.style.translate = `${left}px ${top}px`;
}

function formatMetrics(group) {
  const getTitle = (metric) => data.metrics[metric].title.toLowerCase();
  const parts = data.areas
    .filter((metric) => group.getAmount(metric))
    .map((metric) => `${group.formatAmount(metric)} ${getTitle(metric)}`);
  const count = (test, noun, verb = "") => {
    const total = group.isLeaf ? 0 : group.count(test);
    if (total) parts.push(formatCount(total, noun) + verb);
  };
  if (isDiff) {
    for (const status of ["added", "removed"]) {
      count((item) => isKernel(item) && getStatus(item) === status, "kernel", ` ${status}`);
    }
  } else {
    count(isKernel, "kernel");
    count((item) => items.kind[item] === "function", "device function");
  }
  return parts.join(" \u00b7 ");
}
