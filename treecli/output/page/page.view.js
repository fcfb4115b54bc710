// The user interface: the input form, the prediction and the collapsible tree.
const getElement = (id) => document.getElementById(id);
const renderedNodes = new Map();
// The nodes that were unfolded to show the current row's path.
const nodesOpenedByRow = new Set();
const MAX_RENDERED_NODES = 5000;
const MAX_CHOICES = 1000;
// Browsers stop nesting elements at about 500 levels.
const MAX_NESTING_DEPTH = 200;
// A node is expanded automatically only if more than this fraction of the row reaches it.
const MIN_EXPANDED_FRACTION = 0.01;

function appendElement(parent, tag, className, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (text) element.textContent = text;
  return element;
}

// Nodes are rendered lazily, when first shown, so that a large tree loads quickly.
function renderNode(node, parent, depth) {
  const [prediction, statistic, counts, color, classBar, subheading, foldedSummary] =
    model.nodeLabels[model.labelIndices[node]];
  const leafNumber = tree.leaf_number[node];
  const element = appendElement(parent, leafNumber ? "div" : "details", "node");
  const label = appendElement(element, leafNumber ? "div" : "summary", "label");
  const branch = appendElement(label, "span", "branch");
  appendElement(branch, "span", "edge", model.edgeLabels[node]);
  const statistics = appendElement(label, "span", "statistics");
  const headline = model.isBinary ? statistic : prediction;
  appendElement(statistics, "span", "headline", headline).style.background = color;
  if (model.classes.length) {
    appendElement(statistics, "span", "subheading", model.isBinary ? subheading : statistic);
    const bar = appendElement(statistics, "span", "bar");
    for (const [proportion, background] of classBar) {
      Object.assign(appendElement(bar, "span").style, {
        width: `${100 * proportion}%`,
        background,
      });
    }
  } else if (model.isSmoothed) appendElement(statistics, "span", "", "est.");
  appendElement(statistics, "span", "counts", counts);
  if (leafNumber) appendElement(branch, "span", "leaf", `Leaf ${leafNumber}`);
  else appendElement(branch, "span", "folded", `… ${foldedSummary}`);
  element.id = `node-${node}`;
  element.addEventListener("toggle", () => element.open && expandNode(node));
  renderedNodes.set(node, { element, depth });
}

function expandNode(node) {
  const { element, depth } = renderedNodes.get(node);
  const parent = depth < MAX_NESTING_DEPTH ? element : element.parentNode;
  for (const child of getChildren(node)) {
    if (!renderedNodes.has(child)) renderNode(child, parent, depth + 1);
  }
  element.open = true;
}

// A Map's iterator also visits the entries that are added during iteration.
function expandMatchingNodes(shouldExpand) {
  for (const node of renderedNodes.keys()) {
    if (renderedNodes.size < MAX_RENDERED_NODES && shouldExpand(node)) expandNode(node);
  }
}

function renderLegend({ caption, ramp, ticks, swatch_caption, swatches }) {
  if (ramp.length) {
    const rampContainer = appendElement(getElement("legend"), "div", "", caption);
    appendElement(rampContainer, "div", "ramp").style.background =
      `linear-gradient(to right, ${ramp})`;
    const tickRow = appendElement(rampContainer, "div", "ticks");
    for (const tick of ticks) appendElement(tickRow, "span", "", tick);
  }
  const list = appendElement(appendElement(getElement("legend"), "div", "", swatch_caption), "div");
  for (const [name, color] of swatches) {
    const swatch = appendElement(list, "span", "swatch");
    appendElement(swatch, "span", "swatch-color").style.background = color;
    swatch.append(name);
  }
}

// Numbers use type="text": a number input drops letters, and the mouse wheel changes its value.
function renderField(feature, index) {
  const label = appendElement(getElement("row"), "label", "", feature.name);
  const input = appendElement(label, "input");
  Object.assign(input, { type: "text", spellcheck: false, autocapitalize: "off" });
  input.placeholder = {
    number: feature.clock_pattern ? feature.example : "a number",
    date: feature.example,
    category: "choose or type",
  }[feature.kind];
  if (feature.kind === "category") {
    const list = appendElement(label, "datalist");
    list.id = `categories-${index}`;
    input.setAttribute("list", list.id);
    for (const name of feature.choices.slice(0, MAX_CHOICES))
      appendElement(list, "option").value = name;
  }
  return { feature, input, message: appendElement(label, "small") };
}

// Return the [message, CSS class] to show under an input.
function getFieldMessage(feature, text, value) {
  if (value === undefined) {
    return [`This is not a ${feature.kind}. Write it like ${feature.example}`, "error"];
  }
  if (value === null) return [text.trim() && "Read as missing.", "warning"];
  if (feature.kind === "category" && !feature.categories.includes(value)) {
    if (isHashedCategory(feature, value)) return ["", "warning"];
    const similar = findSimilarCategory(feature, value);
    const suggestion = similar === undefined ? "" : ` Did you mean “${similar}”?`;
    return [`Training never saw this category.${suggestion}`, "warning unseen"];
  }
  const isUnchanged = feature.kind === "number" ? Number(text) === value : text.trim() === value;
  return [
    isUnchanged || feature.kind === "date" || feature.clock_pattern ? "" : `Read as ${value}`,
    "hint",
  ];
}

// Return the [description, CSS class] of one step of the decision path. The class is "fallback" if
// a missing or unseen value decided the step.
function describeStep({ node, branch, test }, values) {
  const split = tree.first_test[node];
  const feature = model.features[tree.feature[split]];
  const { name, kind, categories } = feature;
  const value = values[tree.feature[split]];
  const edgeLabel = model.edgeLabels[tree.first_child[node] + branch];
  if (test === split) {
    const isSet = kind === "category" && edgeLabel.includes(" in {");
    return [isSet ? `${name} is ${value}` : edgeLabel.replace(/ or missing$/, ""), ""];
  }
  const isHashed = value !== null && isHashedCategory(feature, value);
  if (isHashed && test === undefined && branch >= 0) return [`${name} is ${value}`, ""];
  let reason = `${name} is missing`;
  if (value !== null) {
    const scope = isHashed || categories.includes(value) ? "at this split" : "in training";
    reason = `${name} is “${value}”, which is unseen ${scope}`;
  }
  let outcome = "the default branch is taken";
  if (test !== undefined)
    outcome = `${model.features[tree.feature[test]].name} stood in: ${edgeLabel}`;
  if (branch === constants.fractional) outcome = "the branches below are blended";
  if (branch === constants.stop) outcome = "the row stops here";
  return [`${reason}, so ${outcome}`, "fallback"];
}

function setResult(text, className) {
  Object.assign(getElement("answer"), { textContent: text, className });
  for (const id of ["path", "warning"]) getElement(id).replaceChildren();
  for (const node of nodesOpenedByRow) renderedNodes.get(node).element.open = false;
  nodesOpenedByRow.clear();
  for (const { element } of renderedNodes.values()) element.classList.remove("lit");
}

function showPrediction(values) {
  const visits = findDecisionPath(values);
  const terminalVisits = visits.filter(({ branch }) => branch === constants.stop);
  const [prediction, statistic] =
    terminalVisits.length > 1
      ? averageOutputs(terminalVisits)
      : model.nodeLabels[model.labelIndices[terminalVisits[0].node]];
  const heaviest = findHeaviestVisit(terminalVisits);
  const leafNumber = tree.leaf_number[heaviest.node];
  const shareText = terminalVisits.length > 1 ? `${formatPercent(heaviest.fraction, 0)} in ` : "";
  const leafText = leafNumber ? `, ${shareText}leaf ${leafNumber}` : "";
  setResult(`${model.target}: ${prediction} `, "");
  getElement("warning").textContent = fields
    .filter(({ message }) => message.classList.contains("unseen"))
    .map(({ feature, message }) => `${feature.name}: ${message.textContent}`)
    .join(" ");
  appendElement(getElement("answer"), "small", "", `(${statistic}${leafText})`);
  const steps = new Map();
  for (const visit of visits) {
    const { node, fraction, branch } = visit;
    if (fraction === 1 && !tree.leaf_number[node]) steps.set(...describeStep(visit, values));
    if (!renderedNodes.has(node)) continue;
    const { element } = renderedNodes.get(node);
    element.classList.add("lit");
    if (branch === constants.stop || fraction <= MIN_EXPANDED_FRACTION) continue;
    if (!element.open) nodesOpenedByRow.add(node);
    expandNode(node);
  }
  for (const [text, className] of steps) appendElement(getElement("path"), "li", className, text);
}

function updatePrediction() {
  if (fields.every(({ input }) => input.value === "")) return resetForm();
  const values = fields.map(({ feature, input, message }) => {
    const value = parseCell(feature, input.value);
    [message.textContent, message.className] = getFieldMessage(feature, input.value, value);
    input.setAttribute("aria-invalid", value === undefined);
    return value;
  });
  const invalidFeature = fields[values.indexOf(undefined)]?.feature;
  if (invalidFeature)
    setResult(`No answer until ${invalidFeature.name} is a ${invalidFeature.kind}.`, "invalid");
  else showPrediction(addPairValues(values));
}

function resetForm() {
  for (const { input, message } of fields) {
    message.textContent = message.className = "";
    input.removeAttribute("aria-invalid");
  }
  if (fields.length)
    setResult("Try a row: type its values below to see its answer and path.", "placeholder");
  else showPrediction([]);
}

// Unfold the path to the leaf of a segment's link, so that the browser can scroll to it.
function revealLinkedLeaf({ target }) {
  const leaf = Number(target.closest("a")?.hash.split("-")[1] ?? 0);
  const ancestors = [];
  for (let node = leaf; node > 0; ancestors.unshift(node)) {
    node = tree.first_child.findLastIndex((firstChild) => firstChild <= node);
  }
  ancestors.forEach(expandNode);
}

const fields = model.features.filter(({ kind }) => kind !== "pair").map(renderField);
const initiallyExpanded = new Set(model.expandedNodes);
getElement("row").addEventListener("input", updatePrediction);
getElement("row").addEventListener("reset", resetForm);
getElement("row").addEventListener("submit", (event) => event.preventDefault());
getElement("expand").addEventListener("click", () => {
  nodesOpenedByRow.clear();
  expandMatchingNodes(() => true);
});
getElement("segments").addEventListener("click", revealLinkedLeaf);
getElement("fold").addEventListener("click", () => {
  nodesOpenedByRow.clear();
  for (const [node, { element }] of renderedNodes) element.open = node === 0;
});
renderLegend(model.legend);
renderNode(0, getElement("tree"), 0);
expandMatchingNodes((node) => initiallyExpanded.has(node));
resetForm();
