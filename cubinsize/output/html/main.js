// The page's state and event handlers. The state is in the URL, so that Back and links work.

const LIST_TITLES = { contents: "Contents", kernels: "All kernels" };
const MAX_INITIAL_KERNELS = 100; // up to this many, the table starts with them
const NARROW = matchMedia("(max-width: 1100px)"); // as in page.css
const RESET_STATE = { after: 0, more: 0, item: "", inline: false }; // applied when the rows change

let state = {};
let scene = null;
let searchResults = null;

function readState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const text = (name) => parameters.get(name) ?? "";
  const readChoice = (name, options, fallback = "") =>
    options.includes(text(name)) ? text(name) : fallback;
  const count = (name) => Math.max(Number.parseInt(text(name)) || 0, 0);
  return {
    view: readChoice("view", data.views, data.view),
    metric: readChoice("metric", data.areas, data.metric),
    path: text("path"), // the zoom
    after: count("after"), // the number of largest groups to skip
    only: readChoice("only", Object.keys(data.sets)), // a finding, a cause or a GPU's failures
    search: text("search"),
    in: text("in"), // the key whose labels are searched
    item: text("item"), // the selected item
    inline: parameters.has("inline"), // it was selected in the table, and expands there
    argument: text("argument"),
    list: readChoice("list", Object.keys(LIST_TITLES), data.list),
    sort: text("sort"),
    ascending: parameters.has("ascending"),
    more: count("more"),
    open: text("open"), // the expanded findings
  };
}

function navigate(changes, method = "assign") {
  const parameters = Object.entries({ ...state, ...changes }).filter(([, value]) => value);
  location[method](`#${new URLSearchParams(parameters)}`);
  drawPage();
}

function drawPage() {
  const previous = state;
  state = readState();
  const hasChanged = (...names) => names.some((name) => state[name] !== previous[name]);
  if (hasChanged("open")) {
    for (const element of document.querySelectorAll(".finding")) {
      element.open = state.open.split(",").includes(element.dataset.id);
    }
  }
  if (!hasChanged(...Object.keys(state).filter((name) => name !== "open"))) return;
  if (hasChanged("search"))
    searchResults = state.search.trim() ? searchLabels(state.search.trim()) : null;
  const isNewMap = hasChanged("view", "metric", "path", "after", "only", "search", "in");
  const selection = isNewMap ? selectCells(state, searchResults) : scene;
  const { visible } = selection;
  const selectedCells = visible.members.filter(
    (cell) => state.item && visible.leaves[cell] === +state.item,
  );
  scene = {
    ...selection,
    metric: state.metric,
    set: data.sets[state.only],
    selected: visible.with(selectedCells).split(["item"])[0],
    coloring: createArgumentColoring(visible, state.argument),
  };

  preserveFocus(() => {
    drawControls();
    if (isNewMap || hasChanged("item", "argument")) drawTreemap(scene);
    drawLegend(scene);
    drawPanel(scene);
    drawListing();
  });
  getElement("tooltip").hidden = true;
}

/** Call `redraw`, and restore the focus if it replaces the focused element. */
function preserveFocus(redraw) {
  const before = document.activeElement;
  const area = before.closest("#table") ?? getElement("map");
  const isKeyboardFocus = before.matches(":focus-visible");
  redraw();
  const findFirstTarget = (within) => within.querySelector("tbody .link, [tabindex='0']");
  const target = before.isConnected
    ? before
    : (getElement(before.id) ?? findFirstTarget(area) ?? findFirstTarget(getElement("map")));
  target?.focus({ preventScroll: true });
  if (isKeyboardFocus || area === getElement("table")) target?.scrollIntoView({ block: "nearest" });
}

function drawChoice(id, titles, current, onChoose) {
  const button = ([name, title]) =>
    createElement(
      "button",
      { id: `${id}-${name}`, ariaPressed: String(name === current), onclick: () => onChoose(name) },
      title,
    );
  getElement(id).replaceChildren(...Object.entries(titles).map(button));
}

/** Switch to `view`, keeping the zoom path up to its first step with that key. */
function changeView(view) {
  const { path } = scene.visible;
  const end = path.findIndex(([key]) => key === view);
  navigate({ ...RESET_STATE, view, path: formatPath(end < 0 ? path : path.slice(0, end)) });
}

/** Return the prefixes of `path` that can be zoomed to, starting with the empty one. */
function listPathPrefixes(path = scene.visible.path) {
  const prefixes = path.map((_, index) => path.slice(0, index + 1));
  return [[], ...prefixes.filter((prefix) => prefix.at(-1)[1] !== NONE)];
}

function zoomTo(path, changes = {}) {
  navigate({ ...RESET_STATE, path: formatPath(path), ...changes });
}

function drawControls() {
  const titles = (names, title) => Object.fromEntries(names.map((name) => [name, title(name)]));
  const areas = titles(data.areas, (name) => data.metrics[name].title);
  const views = titles(data.views, (view) => VIEWS[view][0]);
  drawChoice("views", views, state.view, changeView);
  drawChoice("metrics", areas, state.metric, (metric) => navigate({ metric, after: 0 }));
  if (getElement("search").value !== state.search) getElement("search").value = state.search;

  const createCrumb = (path, index) => {
    const [key, label] = path.at(-1) ?? [];
    const name = key ? getShortName({ key, label }) : isDiff ? "All changes" : "Everything";
    const onclick = () => zoomTo(path);
    return createElement("button", { id: `crumb-${index}`, className: "link", onclick }, name);
  };
  const crumbs = listPathPrefixes().map(createCrumb);
  const smaller = `${integerFormat.format(scene.smaller)} smaller`;
  if (scene.smaller) crumbs.push(createElement("button", { className: "link" }, smaller));
  crumbs.at(-1).ariaCurrent = "location";
  const clearFilter = {
    title: "Show everything",
    onclick: () => navigate({ ...RESET_STATE, only: "", sort: "" }),
  };
  if (scene.set) crumbs.push(createChip(clearFilter, `only ${scene.set.title} \u00d7`));
  getElement("crumbs").replaceChildren(...crumbs);
  getElement("status").textContent = formatMetrics(scene.visible);
  getElement("matches").replaceChildren(...(searchResults ? createSearchNotes() : []));
}

function createChip(properties, text) {
  return createElement("button", { className: "chip", ...properties }, text);
}

/** Create the chips for the search's matches, and for those outside the zoom. */
function createSearchNotes() {
  const { searchKey, matches: everything, visible, hasHiddenMatches } = scene;
  const kinds = [...searchResults].filter(([key]) => key === searchKey || !(key in items));
  const notes = kinds.map(([key, matches]) => {
    const onclick = () => navigate({ ...RESET_STATE, in: key }, "replace");
    const properties = { id: `in-${key}`, ariaPressed: String(key === searchKey), onclick };
    return createChip(properties, formatCount(matches.size, SEARCH_KEYS[key]));
  });
  if (notes.length) notes.unshift("It matches");
  if (!hasHiddenMatches) return notes;
  const inside = new Set(visible.members);
  const hiddenMatches = everything.with(everything.members.filter((cell) => !inside.has(cell)));
  const text = `${formatCount(hiddenMatches.count(), "match", "matches")} outside this zoom: show all`;
  return [...notes, createChip({ id: "elsewhere", onclick: () => zoomTo([]) }, text)];
}

function drawListing() {
  const { visible, set, searchKey } = scene;
  const shouldList = (group) => !isDiff || set?.items || group.hasChanged;
  const getRows = (list) =>
    (list === "kernels" ? visible.functions : visible.children).filter(shouldList);
  const count = visible.count((item) => isFunction(item) && labels.item[item] !== "");
  const isAboutKernels =
    set || searchKey === "item" || (state.view === "namespace" && count <= MAX_INITIAL_KERNELS);
  const requested = state.list || (isAboutKernels ? "kernels" : "contents");
  const list = count && getRows(requested).length ? requested : "contents";
  drawChoice("lists", LIST_TITLES, list, (selectedList) =>
    navigate({ ...RESET_STATE, after: state.after, list: selectedList }),
  );
  getElement("lists-kernels").hidden = !count;
  const rows = getRows(list);
  getElement("listing").hidden = !rows.length;
  drawTable(scene, rows);
}

function moveFocus(tile, key) {
  const tiles = [...getElement("map").querySelectorAll("button")];
  const index = tiles.indexOf(tile);
  const steps = {
    ArrowRight: index + 1,
    ArrowDown: index + 1,
    ArrowLeft: index - 1,
    ArrowUp: index - 1,
  };
  const next = tiles[{ ...steps, Home: 0, End: tiles.length - 1 }[key]];
  if (!next) return key in steps;
  [tile.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
  return true;
}

function handleKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target === getElement("search")) return;
  const isTile = target.matches(".tile > button");
  if (key === "/") getElement("search").focus();
  else if (key === "Escape")
    zoomTo(listPathPrefixes().at(scene.smaller || state.inline ? -1 : -2) ?? []);
  else if (!(isTile && moveFocus(target, key))) return;
  event.preventDefault();
}

function activateGroup({ group, skipped, id }) {
  if (skipped !== undefined) return zoomTo(group.path, { after: skipped, list: "contents" });
  const inline = id.startsWith("row");
  // The tile of a template with one kernel represents that kernel.
  const onlyKernel = !inline && group.key in items && group.count() === 1 && group.functions[0];
  if (!group.isLeaf && !onlyKernel) return zoomTo(group.path);

  const item = String((onlyKernel || group).label);
  if (inline) return navigate({ item: state.inline && state.item === item ? "" : item, inline });
  if (scene.visible.children.includes(group)) return navigate({ item, inline });
  zoomTo(listPathPrefixes(group.path).at(-2), { item });
}

function handleClick({ target, detail }) {
  const element = target.closest(".tile, #table .link");
  // The second click of a double click would hit what the first has just drawn.
  if (element && detail < 2) activateGroup(element);
  const only = target.closest("[data-only]")?.dataset.only;
  if (!only) return;
  const metric = data.sets[only].items ? state.metric : data.areas[0]; // which every cause has
  zoomTo([], { only, metric, search: "", list: "", sort: "", ascending: false });
  getElement("explorer").scrollIntoView();
  getElement("crumbs").lastChild.focus();
}

function showMore() {
  const visibleCount = TABLE_ROWS + state.more;
  navigate({ more: state.more + 4 * TABLE_ROWS }, "replace");
  getElement("table").querySelectorAll("td.name .link")[visibleCount].focus();
}

function handlePointerMove(event) {
  const element = event.pointerType === "mouse" && event.target.closest(".tile");
  if (element) showTooltip(element, event);
  else getElement("tooltip").hidden = true;
}

/** Place the panel directly under the map in the single-column layout. */
function positionPanel() {
  if (NARROW.matches) getElement("explorer").after(getElement("panel"));
  else document.querySelector("aside").prepend(getElement("panel"));
}

addEventListener("hashchange", drawPage);
addEventListener("keydown", handleKey);
NARROW.onchange = positionPanel;
document.querySelector("main").onclick = handleClick;
getElement("map").onpointermove = handlePointerMove;
getElement("map").onpointerleave = () => (getElement("tooltip").hidden = true);
getElement("map").addEventListener("focusin", ({ target }) => {
  const { left, bottom } = target.getBoundingClientRect();
  const position = { clientX: left, clientY: bottom - 16 };
  if (target.matches(":focus-visible")) showTooltip(target.parentNode, position);
});
getElement("map").addEventListener("focusout", () => (getElement("tooltip").hidden = true));
getElement("search").oninput = ({ target }) =>
  navigate({ ...RESET_STATE, search: target.value }, "replace");
getElement("more").onclick = showMore;
for (const element of document.querySelectorAll(".finding")) {
  element.ontoggle = () => {
    const unfolded = [...document.querySelectorAll(".finding[open]")];
    navigate({ open: unfolded.map(({ dataset }) => dataset.id).join(",") }, "replace");
  };
}
for (const button of document.querySelectorAll("[data-only]")) {
  button.hidden = data.sets[button.dataset.only].items?.length === 0;
}
positionPanel();
drawPage();

let drawnWidth = getElement("map").clientWidth;
let drawnHeight = getElement("map").clientHeight;
new ResizeObserver(([{ target }]) => {
  if (target.clientWidth === drawnWidth && target.clientHeight === drawnHeight) return;
  [drawnWidth, drawnHeight] = [target.clientWidth, target.clientHeight];
  preserveFocus(() => drawTreemap(scene));
}).observe(getElement("map"));
