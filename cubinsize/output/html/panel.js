// The side panel: the selected kernel, and the costs of its template's arguments.

const getTemplateCost = (template) =>
  Object.hasOwn(data.costs, labels.template[template]) && data.costs[labels.template[template]];

/** Inside a template of a report, its kernels are coloured and named by their arguments. */
function createArgumentColoring(visible, position) {
  const cost = !isDiff && getTemplateCost(visible.template);
  const isMostlyListed = (candidate) =>
    candidate.of_kernel.length && candidate.more_bytes < cost.bytes / 2;
  const usable = cost ? cost.arguments.filter(isMostlyListed) : [];
  if (!usable.length || !visible.children.every((group) => group.isLeaf)) return null;
  const indexByItem = new Map(cost.kernels.map((item, index) => [item, index]));
  const getValueIndex = (argument, item) => argument.of_kernel[indexByItem.get(item)];
  const argument =
    usable.find((candidate) => candidate.position === position) ??
    usable.reduce((best, candidate) => (candidate.saves > best.saves ? candidate : best));
  return {
    argument,
    usable,
    hue: (item) => toNullable(getValueIndex(argument, item)),
    value: (item) => argument.values[getValueIndex(argument, item)]?.label,
    name(item) {
      const values = cost.arguments.map(
        (candidate) => candidate.values[getValueIndex(candidate, item)]?.label,
      );
      return values.every(Boolean) ? values.join(", ") : null;
    },
  };
}

function drawPanel(scene) {
  const template = (scene.selected ?? scene.visible).template;
  const cards = [
    scene.selected && !state.inline && createLeafCard(scene),
    getTemplateCost(template) && createTemplateCard(scene, template),
  ];
  getElement("panel").replaceChildren(...cards.filter(Boolean));
}

/** Return the subsets that contain `item`: its findings, and the GPUs that cannot run it. */
function findSubsets(item) {
  return Object.values(data.sets).filter((set) => (set.lookup ??= new Set(set.items)).has(item));
}

function createNote(...children) {
  return createElement("p", { className: "quiet" }, ...children);
}

function createNameBlock(text) {
  return createElement("pre", { tabIndex: 0 }, text);
}

/** Create the card of the selected leaf, restricted to the zoom. */
function createLeafCard({ selected: leaf }) {
  const item = leaf.label;
  const change = data.changes?.[item];
  const kind = { kernel: "Kernel", function: "Device function" }[items.kind[item]];
  const sources = leaf.getLabels("source").map((label) => labels.source[label]);
  const sets = findSubsets(item).map(({ title }) => title);
  const files = leaf.split(["file"]);
  const createFileSection = (file) => [
    data.views.includes("file") &&
      file.key === "file" &&
      createElement("h3", {}, `In ${getFullName(file)}`),
    createInstanceTable(file),
  ];
  return createElement(
    "section",
    { id: "kernel", className: "card" },
    createElement("h2", {}, kind ?? labels.template[leaf.template], change && `, ${change.status}`),
    createNameBlock(getFullName(leaf)),
    change?.was && createNote(change.is_guess ? "Heuristic match of" : "Was"),
    change?.was && createNameBlock(change.was),
    change?.why && createElement("p", {}, change.why),
    kind && createNote(`From ${formatList(sources)}.`),
    sets.length > 0 &&
      createElement("p", {}, createElement("b", {}, "Noted: "), `${formatList(sets, 8)}.`),
    ...(files.length ? files : [leaf]).flatMap(createFileSection),
  );
}

/** Create a row per architecture. Omit empty columns, and in a diff unchanged ones. */
function createInstanceTable(leaf) {
  const archs = leaf.split(["arch"]).sort((a, b) => a.label - b.label);
  const rows = archs.length ? archs : [leaf];
  const hasSides = (metric) => OLD + metric in cells;
  const text = (row, metric, side) =>
    row.getMark(metric, side) + formatMetric(metric, row.getValue(metric, side));
  const listSides = (row) => [OLD, ""].filter((side) => row.getValue("bytes", side) > 0);
  const hasChanged = (row, metric) => {
    const [first, last] = listSides(row).map((side) => row.getValue(metric, side));
    return first !== last && first !== null && last !== null; // unknown is no change
  };
  const isInformative = (row, metric) => {
    const maximum = Math.max(
      Math.abs(row.getValue(metric)),
      hasSides(metric) && row.getValue(metric, OLD),
    );
    if (metric === "max_instructions" || maximum <= (metric === "copies" ? 1 : 0)) return false;
    return !hasSides(metric) || hasChanged(row, metric) || data.areas.includes(metric);
  };
  const cell = (row, metric) => {
    if (!hasSides(metric)) return row.formatAmount(metric);
    return [...new Set(listSides(row).map((side) => text(row, metric, side)))].join(" \u2192 ");
  };
  const title = (row) => {
    const [before, current] = [OLD, ""].map((side) => !isDiff || row.getValue("bytes", side) > 0);
    return row.key === "arch"
      ? getFullName(row) + (!before ? ", new" : !current ? ", gone" : "")
      : "all";
  };
  const metrics = Object.keys(data.metrics).filter((name) =>
    rows.some((row) => isInformative(row, name)),
  );
  const line = (tag, texts) =>
    createElement("tr", {}, ...texts.map((content) => createElement(tag, {}, content)));
  const head = line("th", ["Arch", ...metrics.map((name) => data.metrics[name].title)]);
  const body = rows.map((row) =>
    line("td", [title(row), ...metrics.map((name) => cell(row, name))]),
  );
  const table = createElement(
    "table",
    {},
    createElement("thead", {}, head),
    createElement("tbody", {}, ...body),
  );
  return createElement("div", { className: "scrolls", tabIndex: 0 }, table);
}

function createTemplateCard(scene, template) {
  const cost = getTemplateCost(template);
  const families = cost.families && [
    createElement(
      "div",
      { className: "argument" },
      createElement("h3", {}, "Families"),
      ...createValueCosts(scene, cost.families),
    ),
    createElement("p", {}, cost.costliest),
  ];
  const templateGroup = scene.visible.with(filterCells(allCells, "template", new Set([template])));
  const sizeMetrics = data.areas.filter((metric) => `${metric} whole` in cells);
  const formatStoredSize = (metric) =>
    templateGroup.formatAmount(metric) + AREA_DESCRIPTIONS[metric].replace("size", "");
  return createElement(
    "section",
    { id: "template", className: "card" },
    createElement("h2", {}, `What each argument costs${isDiff ? " now" : ""}`),
    createElement("p", {}, createElement("code", {}, labels.template[template])),
    createElement("p", {}, cost.summary),
    createNote(
      "Sizes here are uncompressed, and cover the whole template, whatever is selected. ",
      !isDiff && `It takes ${sizeMetrics.map(formatStoredSize).join(" and ")}.`,
    ),
    ...(families ?? []),
    ...cost.arguments.map((argument) => createArgumentCosts(scene, argument, cost)),
    cost.arguments.length > 0 &&
      createNote("A saving is for making that one argument a run-time value."),
  );
}

function createArgumentCosts(scene, argument, cost) {
  const { position, title, saves, note } = argument;
  const buttonProperties = {
    id: `colour-by-${position}`,
    title: "Colour the tiles by this argument",
    ariaPressed: String(argument === scene.coloring?.argument),
    onclick: () => navigate({ argument: position }, "replace"),
  };
  const canColor = scene.coloring?.usable.includes(argument);
  const saving = `saves at most ${formatSize(saves)} uncompressed (${formatPercentage(saves, cost.bytes)})`;
  return createElement(
    "div",
    { className: "argument" },
    createElement(
      "h3",
      {},
      canColor ? createElement("button", buttonProperties, title) : title,
      createElement("span", {}, saving),
    ),
    note && createNote(note),
    ...createValueCosts(scene, argument),
  );
}

function createValueCosts({ metric: area, coloring }, costs) {
  const metric = area === "instructions" ? area : "bytes";
  const { values, more, more_bytes: moreBytes } = costs;
  const isColored = costs === coloring?.argument;
  const largest = Math.max(1, ...values.map((value) => value[metric]));
  const row = (value, index) => {
    const title = `${value.value.slice(0, 600)}\n${formatCount(value.instantiations, "instantiation")}`;
    const hue = isColored ? `hue-${index}` : coloring ? "hue-none" : "";
    const hoverHandlers = {
      onpointerenter: () => highlightHue(hue),
      onpointerleave: () => highlightHue(null),
    };
    return createElement(
      "tr",
      { title, ...(isColored && hoverHandlers) },
      createElement("td", {}, createElement("code", {}, value.label)),
      createElement("td", {}, createBar(value[metric] / largest, hue)),
      createElement("td", {}, formatNumber(metric, value[metric])),
    );
  };
  const isTerse = values.every((value) => value.label.length <= 8);
  const remainder = `and ${integerFormat.format(more)} more, with ${formatSize(moreBytes)}`;
  return [
    createElement(
      "table",
      { className: isTerse ? "terse" : "" },
      createElement("tbody", {}, ...values.map(row)),
    ),
    more > 0 && createNote(remainder),
  ];
}

/** Fade all tiles without `hue`, for readers who cannot distinguish two hues. */
function highlightHue(hue) {
  for (const element of getElement("map").children) {
    element.classList.toggle("faded", hue !== null && !element.classList.contains(hue));
  }
}
