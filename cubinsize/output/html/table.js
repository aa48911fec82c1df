// The sortable table under the treemap.

const TABLE_ROWS = 25;
const NAME_LENGTH = 80;
const TAGS = { added: "new", removed: "gone" };

/** `value` sorts a column, and `cell` draws it. */
function createTableColumns({ metric, visible, set }, rows) {
  const createMetricColumn = (id, title, value, text, isChange = false) => ({
    id,
    title,
    value,
    cell(group) {
      const amount = value(group);
      const exact = createElement(
        "data",
        { value: amount ?? "", title: formatNumber("", amount) },
        text(group),
      );
      return createElement("td", { className: isChange ? getDirectionClass(amount) : "" }, exact);
    },
  });
  const amount = (id, title = data.metrics[id].title) =>
    createMetricColumn(
      id,
      title,
      (group) => group.getAmount(id),
      (group) => group.formatAmount(id),
      isDiff,
    );
  const createCurrentColumn = (id, title = data.metrics[id].title) => {
    const text = (group) => group.getMark(id) + formatMetric(id, group.getValue(id));
    const column = createMetricColumn(
      id,
      title + (isDiff ? " now" : ""),
      (group) => group.getValue(id),
      text,
    );
    return isDiff && id === "bytes" ? { ...column, id: "bytes_now" } : column;
  };

  const getMagnitude = (group) => Math.abs(group.getAmount(metric));
  const largest = rows.reduce((maximum, group) => Math.max(maximum, getMagnitude(group)), 1);
  const weight = {
    id: "weight",
    title: isDiff ? "Change" : "Share",
    value: getMagnitude,
    cell(group) {
      const growth = group.getAmount(metric);
      const share =
        growth === null
          ? formatNumber("", null)
          : formatPercentage(growth, visible.getArea(metric));
      const fill = createBar(
        getMagnitude(group) / largest,
        isDiff ? getDirectionClass(growth) : "",
      );
      return createElement("td", {}, createElement("div", {}, fill, !isDiff && share));
    },
  };
  const growth = (group) => group.getAmount("bytes") / group.getValue("bytes", OLD) || 0;
  const relative = {
    id: "relative",
    title: "% uncompressed",
    value: growth,
    cell: (group) => createElement("td", {}, formatRelativeChange(growth(group))),
  };

  // A search or a cause in a diff finds only what changed, and so not how large a group is.
  const areLeaves = rows.every((group) => group.isLeaf);
  const hasSizes = (areLeaves && (!set || set.items)) || !(set || state.search);
  const extras = isDiff
    ? hasSizes
      ? [createCurrentColumn("bytes"), relative]
      : []
    : [createCurrentColumn("registers")];
  const sizeMetric = metric === "stored_bytes" ? metric : data.areas[0];
  const columns = [
    { id: "name", title: "Name", value: getFullName },
    set?.metric && createCurrentColumn(set.metric),
    !areLeaves && amount("kernels", "Kernels"),
    ...[sizeMetric, "bytes", "instructions"].map((id) => amount(id)),
    ...(set?.metric ? [] : [!isDiff && createCurrentColumn("max_instructions"), ...extras]),
    weight,
  ];
  return columns.filter(Boolean);
}

function formatRelativeChange(fraction) {
  if (!fraction || !Number.isFinite(fraction)) return "\u2013";
  if (Math.abs(fraction) < 0.0005) return "<0.1%";
  return `${fraction < 0 ? "-" : "+"}${formatOneDecimal(100 * Math.abs(fraction))}%`;
}

/** Create the name cells. Names wrap, so that the distinguishing tokens are always visible. */
function createNameCells(rows) {
  const functions = rows.filter((group) => group.isLeaf && isFunction(group.label));
  const short = shortenNames(
    functions.map((group) => group.label),
    NAME_LENGTH,
  );
  const segmentsByGroup = new Map(functions.map((group, index) => [group, short[index]]));
  return rows.map((group) => {
    const name = getFullName(group);
    const text = (segmentsByGroup.get(group) ?? [[name]]).flatMap(([segment, isDistinguishing]) =>
      isDistinguishing
        ? createElement("b", {}, ...insertWordBreaks(segment))
        : insertWordBreaks(segment),
    );
    const id = `row-${group.key}-${group.label}`;
    const properties = { id, className: "link", title: name.slice(0, 600), group };
    const isUnreachable = group.isLeaf && findSubsets(group.label).includes(data.sets.unreachable);
    const tags = [TAGS[group.status], isUnreachable && "unreachable"].filter(Boolean);
    const marks = tags.map((tag) => createElement("span", { className: `tag ${tag}` }, tag));
    const button = createElement("button", properties, ...marks, ...text);
    const remark = segmentsByGroup.has(group) && listRemarks(group).join(" \u00b7 ");
    return createElement("td", {}, button, remark && createElement("small", {}, remark));
  });
}

const itemsByName = partition(items.name.keys(), items.name);

/** List a function's kind, operation and locations; its source too if its name is not unique. */
function listRemarks(leaf) {
  const item = leaf.label;
  const indices = new Set([itemsByName.get(items.name[item]).length > 1 && "source", state.view]);
  const hasChanged = (group) => !isDiff || group.hasChanged || !leaf.hasChanged;
  const locations = ["file", "source", "arch"]
    .filter((key) => indices.has(key) || (isDiff && key === "arch"))
    .map((key) =>
      formatList(leaf.split([key]).filter(hasChanged).map(getShortName), key === "arch" ? 12 : 3),
    );
  return [
    items.kind[item] === "function" && "device function",
    items.operation[item] !== NONE &&
      getShortName({ key: "operation", label: items.operation[item] }),
    ...locations,
  ].filter(Boolean);
}

function drawTable(scene, rows) {
  const columns = createTableColumns(scene, rows);
  const byName = (id) => columns.find((column) => column.id === id);
  const sorted = byName(state.sort) ?? byName(scene.set?.metric) ?? columns.at(-1);
  const values = rows.map((group) => sorted.value(group) ?? -Infinity);
  const sign = state.ascending ? 1 : -1;
  const indices = [...rows.keys()].sort((a, b) =>
    values[a] < values[b] ? -sign : values[a] > values[b] ? sign : 0,
  );
  const visible = indices.slice(0, TABLE_ROWS + state.more).map((position) => rows[position]);

  // A narrow window shows only these columns.
  const isMain = ({ id }) => ["name", scene.metric, scene.set?.metric].includes(id);
  const styles = columns.map((column) => [column.id, isMain(column) ? "main" : "minor"]);
  const createHeading = (column, index) => {
    const isSorted = column === sorted;
    const ascending = isSorted ? !state.ascending : column.id === "name";
    const onclick = () => navigate({ sort: column.id, ascending }, "replace");
    const ariaSort = isSorted ? (state.ascending ? "ascending" : "descending") : null;
    const button = createElement("button", { id: `sort-${column.id}`, onclick }, column.title);
    return createElement(
      "th",
      { scope: "col", className: styles[index].join(" "), ariaSort },
      button,
    );
  };
  const names = createNameCells(visible);
  const row = (group, position) => {
    const rowCells = columns.map((column) => column.cell?.(group) ?? names[position]);
    rowCells.forEach((cell, index) => cell.classList.add(...styles[index]));
    const isSelected = group.isLeaf && group.label === scene.selected?.label;
    const line = createElement("tr", { className: isSelected ? "selected" : "" }, ...rowCells);
    if (!isSelected || !state.inline) return [line];
    const card = createElement("td", { colSpan: columns.length }, createLeafCard(scene));
    return [line, createElement("tr", { className: "opened" }, card)];
  };
  getElement("table").replaceChildren(
    createElement("thead", {}, createElement("tr", {}, ...columns.map(createHeading))),
    createElement("tbody", {}, ...visible.flatMap(row)),
  );
  const hiddenCount = rows.length - visible.length;
  Object.assign(getElement("more"), {
    hidden: !hiddenCount,
    textContent: `Show more (${integerFormat.format(hiddenCount)} left)`,
  });
}
