// The markup has every step and both stacks. The URL fragment selects one of each.

const queryAll = (selector) => [...document.querySelectorAll(selector)];
const cards = queryAll(".step");
const columns = queryAll("rect[data-build]");

function readSelection() {
  const address = new URLSearchParams(location.hash.slice(1));
  const build = Number.parseInt(address.get("build"), 10);
  return {
    build: build in cards ? build : data.first_shown,
    by: address.get("by") === "templates" ? "templates" : "archs",
  };
}

function showSelection() {
  const { build, by } = readSelection();
  cards.forEach((card, index) => (card.hidden = index !== build));
  columns.forEach((column, index) => (column.tabIndex = index === build ? 0 : -1));
  for (const element of queryAll("[data-build]"))
    element.ariaPressed = Number(element.dataset.build) === build;
  for (const element of queryAll("[data-by]"))
    element.toggleAttribute("hidden", element.dataset.by !== by);
  for (const element of queryAll(".choice button")) element.ariaPressed = element.value === by;
}

function updateSelection(change) {
  location.replace(`#${new URLSearchParams({ ...readSelection(), ...change })}`);
  showSelection();
}

for (const element of queryAll("[data-build]"))
  element.onclick = () => updateSelection({ build: element.dataset.build });
for (const element of queryAll(".choice button"))
  element.onclick = () => updateSelection({ by: element.value });
getElement("plot").onkeydown = (event) => {
  const build = readSelection().build + { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!(build in cards) || event.altKey || event.metaKey) return;
  updateSelection({ build });
  columns[build].focus();
};
addEventListener("hashchange", showSelection);
showSelection();
