// Route a row through the tree, and compute its prediction.
const { tree } = model;
const OUTPUT_SIZE = model.classes.length || 1;
const makeRange = (start, stop) =>
  Array.from({ length: stop - start }, (_, index) => start + index);
const getChildren = (node) => makeRange(tree.first_child[node], tree.first_child[node + 1]);

// Return the value of every feature, given those of the input columns, which are in the same order.
function addPairValues(inputValues) {
  const remaining = [...inputValues];
  const values = model.features.map(({ kind }) => (kind === "pair" ? null : remaining.shift()));
  return model.features.map(({ operator, operands, unit }, index) => {
    if (!operator) return values[index];
    const [first, second] = operands.map((operand) => values[operand]);
    if (first === null || second === null) return null;
    if (operator === "/") return second === 0 ? null : first / second;
    return (operator === "+" ? first + second : first - second) / unit;
  });
}

// Return the row's branch and the test that chose it. `test` is undefined at a leaf, and where the
// node's default applies.
function findBranch(node, values) {
  const tests = makeRange(tree.first_test[node], tree.first_test[node + 1]);
  if (!tests.length) return { branch: constants.stop };
  for (const test of tests) {
    const value = values[tree.feature[test]];
    const rule = tree.rule[test];
    if (value === null) continue;
    if (typeof value === "number") {
      return { branch: Number(rule !== null && value > rule) ^ tree.flipped[test], test };
    }
    if (Object.hasOwn(rule, value)) return { branch: rule[value], test };
  }
  const isMissing = values[tree.feature[tests[0]]] === null;
  return { branch: isMissing ? tree.missing_to[node] : tree.unseen_to[node] };
}

// Return each node that the row reaches, depth first, with the fraction of the row that reaches it.
function findDecisionPath(values) {
  const visits = [];
  const stack = [[0, 1]];
  while (stack.length) {
    const [node, fraction] = stack.pop();
    const visit = { node, fraction, ...findBranch(node, values) };
    visits.push(visit);
    if (visit.branch >= 0) stack.push([tree.first_child[node] + visit.branch, fraction]);
    if (visit.branch !== constants.fractional) continue;
    for (const child of getChildren(node).reverse()) {
      stack.push([child, fraction * tree.branch_fraction[child]]);
    }
  }
  return visits;
}

// Return the first of the visits with the largest fraction.
function findHeaviestVisit(terminalVisits) {
  const maxFraction = terminalVisits.reduce((max, { fraction }) => Math.max(max, fraction), 0);
  const minFraction = maxFraction * (1 - constants.fractionTieTolerance);
  return terminalVisits.find(({ fraction }) => fraction >= minFraction);
}

// Return the formatted [prediction, statistic] of a row that stops at several nodes.
function averageOutputs(terminalVisits) {
  const votes = makeRange(0, OUTPUT_SIZE).map((index) =>
    terminalVisits.reduce(
      (sum, { node, fraction }) => sum + fraction * tree.output[node * OUTPUT_SIZE + index],
      0,
    ),
  );
  if (!model.classes.length) {
    const formatOptions = Math.abs(votes[0]) < 1e6 ? { maximumSignificantDigits: 7 } : {};
    return [
      votes[0].toLocaleString("en-US", formatOptions),
      model.isSmoothed ? "est. value" : "a blend",
    ];
  }
  const predictedClass = votes.findIndex(
    (vote) => vote >= Math.max(...votes) - constants.classTieTolerance,
  );
  // Class weights are misclassification costs, so divide them out of the votes.
  const scores = votes.map((vote, index) => vote / (model.classWeights?.[index] ?? 1));
  const probability =
    scores[model.positive ?? predictedClass] / scores.reduce((sum, score) => sum + score);
  const statistic =
    model.positive === null
      ? `confidence ${formatPercent(probability, 0)}`
      : `${formatPercent(probability, model.rateDecimals)} ${model.classes[model.positive]}`;
  return [model.classes[predictedClass], model.isSmoothed ? `est. ${statistic}` : statistic];
}

// Format a proportion as a percentage, showing 0% and 100% only when exact.
function formatPercent(proportion, decimals) {
  const minPercent = 1 / 10 ** decimals;
  const value = Number((100 * proportion).toFixed(10));
  if (proportion > 0 && value < minPercent) return `<${minPercent}%`;
  return value > 100 - minPercent && value < 100
    ? `>${100 - minPercent}%`
    : `${value.toFixed(decimals)}%`;
}
