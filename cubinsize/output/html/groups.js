// Groups of the cells that cells.py and changes.py made. A group is split and aggregated
// lazily, so that any selection can be shown in any view.

const isDiff = "changes" in data;
const { cells, items, labels } = data;
const OLD = "old "; // before a column's name

const columnCache = {};

/** Return each cell's label for `key`, or NONE. A key belongs to the cell or to its item. */
function getKeyColumn(key) {
  return (columnCache[key] ??= cells[key] ?? cells.item.map((item) => items[key][item]));
}

const isFunction = (item) => items.kind[item] !== "other";
const getStatus = (item) => data.changes?.[item]?.status;

class Group {
  #cache = {};

  /**
   * `path` has a [key, label] for each ancestor, and `levels` the remaining keys to split by.
   * `leaves` is the column that identifies each cell's leaf.
   */
  constructor(members, path, levels, leaves) {
    Object.assign(this, { members, path, levels, leaves });
    [this.key, this.label] = path.at(-1) ?? [];
  }

  /** Split by `levels`. A cell without a key skips that level, as host code skips "arch". */
  split(levels) {
    const groups = [];
    let { members, path } = this;
    for (const [index, key] of levels.entries()) {
      const parts = partition(members, key === "item" ? this.leaves : getKeyColumn(key));
      const remainingLevels = levels.slice(index + 1);
      members = parts.get(NONE) ?? [];
      parts.delete(NONE);
      for (const [label, partMembers] of parts) {
        groups.push(new Group(partMembers, [...path, [key, label]], remainingLevels, this.leaves));
      }
      path = [...path, [key, NONE]];
    }
    return groups;
  }

  get children() {
    return (this.#cache.children ??= this.split(this.levels));
  }

  get functions() {
    return (this.#cache.functions ??= this.split(["item"]).filter(({ label }) =>
      isFunction(label),
    ));
  }

  /** Return a copy of this group that has only `members`. */
  with(members) {
    return new Group(members, this.path, this.levels, this.leaves);
  }

  get isLeaf() {
    return this.key === "item";
  }

  /** The enclosing template, or undefined. */
  get template() {
    return this.isLeaf ? items.template[this.label] : new Map(this.path).get("template");
  }

  /** Return the distinct labels of the cells for `key`. */
  getLabels(key) {
    const column = getKeyColumn(key);
    return [...new Set(this.members.map((cell) => column[cell]))].filter((label) => label !== NONE);
  }

  /** Count the leaves, each weighted by `getWeight`. */
  count(getWeight = () => 1) {
    let [sum, last] = [0, NONE];
    const seen = this.leaves === cells.item ? null : new Set();
    for (const cell of this.members) {
      const leaf = this.leaves[cell];
      if (leaf === last || seen?.has(leaf)) continue; // an item's cells are adjacent
      seen?.add(leaf);
      sum += getWeight((last = leaf));
    }
    return sum;
  }

  /** Aggregate `metric` as query/aggregate.py does. Return null if there is no value. */
  getValue(metric, side = "") {
    return (this.#cache[side + metric] ??= this.#aggregate(metric, side));
  }

  #aggregate(metric, side) {
    const { column: name, adds_up: aggregation } = data.metrics[metric];
    const column = cells[side + name];
    const isStoredSize = `${name} whole` in cells;
    let result = null;
    for (const cell of this.members) {
      const value = column[cell];
      if (value === UNKNOWN && !isStoredSize) return null;
      if (value === NONE && !isStoredSize) continue;
      if (result === null) result = value;
      else if (aggregation === "sum") result += value;
      else result = aggregation === "largest" ? Math.max(result, value) : Math.min(result, value);
    }
    return result ?? (isDiff && aggregation === "sum" ? 0 : null);
  }

  /** Return the displayed value: the size, or in a diff its change. */
  getAmount(metric) {
    if (metric === "kernels") return this.count(isDiff ? getKernelDelta : isKernel);
    const current = this.getValue(metric);
    if (!(OLD + metric in cells) || data.metrics[metric].adds_up !== "sum") return current;
    const before = this.getValue(metric, OLD);
    return current === null || before === null ? null : current - before;
  }

  /** Return the prefix that marks an estimate or a lower bound. */
  getMark(metric, side = "") {
    const bounds = cells[`${side}${metric} at least`];
    if (bounds) return this.members.some((cell) => bounds[cell] > 0) ? "\u2265" : "";
    const containers = cells[`${metric} whole`];
    if (!containers) return "";
    const sizes = (columnCache[`${metric} whole`] ??= partition(containers.keys(), containers));
    for (const [container, partMembers] of partition(this.members, containers)) {
      if (
        container === UNKNOWN ||
        (container !== NONE && partMembers.length < sizes.get(container).length)
      )
        return "~";
    }
    return "";
  }

  formatAmount(metric) {
    const amount = this.getAmount(metric);
    const isChange = isDiff && (metric === "kernels" || data.areas.includes(metric));
    return (amount ? this.getMark(metric) : "") + formatMetric(metric, amount, isChange);
  }

  /** Return the tile area. In a diff it sums absolute changes, so that they cannot cancel. */
  getArea(metric) {
    return (this.#cache[`area ${metric}`] ??= this.#computeArea(metric));
  }

  #computeArea(metric) {
    const [current, before] = [cells[metric], cells[OLD + metric]];
    const isStoredSize = `${metric} whole` in cells;
    const value = (amount) => (isStoredSize ? amount : Math.max(amount, 0));
    let [area, sum, last] = [0, 0, NONE];
    for (const cell of this.members) {
      if (cells.item[cell] !== last) {
        area += Math.abs(sum);
        sum = 0;
        last = cells.item[cell];
      }
      if (!before) sum += value(current[cell]);
      else if (current[cell] !== UNKNOWN && before[cell] !== UNKNOWN) {
        sum += value(current[cell]) - value(before[cell]);
      }
    }
    return area + Math.abs(sum);
  }

  get hasChanged() {
    if (data.areas.some((metric) => this.getArea(metric))) return true;
    return this.count((item) => getStatus(item) === "changed") > 0;
  }

  /** "added" or "removed" if the entire group was. A new instance does not make a kernel new. */
  get status() {
    if (!isDiff) return "";
    if (this.isLeaf)
      return ["added", "removed"].find((status) => status === getStatus(this.label)) ?? "";
    const [before, current] = [this.getValue("bytes", OLD), this.getValue("bytes")];
    const status = current && !before ? "added" : before && !current ? "removed" : "";
    if (!status) return "";
    if (this.key in items && this.count((item) => getStatus(item) !== status)) return "";
    const [column, other] = [
      getKeyColumn(this.key),
      cells[status === "added" ? "old bytes" : "bytes"],
    ];
    const onBothSides = (columnCache[`${status} ${this.key}`] ??= new Set(
      column.filter((_, cell) => other[cell] > 0),
    ));
    return onBothSides.has(this.label) ? "" : status;
  }
}

const isKernel = (item) => items.kind[item] === "kernel";
const getKernelDelta = (item) =>
  isKernel(item) * ((getStatus(item) === "added") - (getStatus(item) === "removed"));

function formatMetric(metric, value, signed = false) {
  return formatNumber(data.metrics[metric]?.is_size ? "bytes" : "", value, signed);
}

function partition(members, column) {
  const parts = new Map();
  let [last, part] = [null, null];
  for (const cell of members) {
    if (column[cell] !== last) {
      last = column[cell];
      part = parts.get(last);
      if (!part) parts.set(last, (part = []));
    }
    part.push(cell);
  }
  return parts;
}

/** Return the groups with a nonzero area, largest first. */
function rankByArea(groups, metric) {
  return groups
    .filter((group) => group.getArea(metric))
    .sort((a, b) => b.getArea(metric) - a.getArea(metric));
}
