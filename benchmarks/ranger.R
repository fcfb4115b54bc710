# Rscript benchmarks/ranger.R fit TABLE MODEL      fits 100 unpruned trees, mtry = sqrt(features)
# Rscript benchmarks/ranger.R check TABLE MODEL    prints the leaf count, and the accuracy or R²
library(ranger)
args <- commandArgs(trailingOnly = TRUE)
dataset <- read.csv(args[2], stringsAsFactors = TRUE)
if (args[1] == "fit") {
  model <- ranger(dependent.variable.name = "y", data = dataset, num.trees = 100,
                  min.node.size = 1, oob.error = FALSE, seed = 1, verbose = FALSE)
  saveRDS(model, args[3], compress = FALSE)
} else {
  model <- readRDS(args[3])
  leaf_count <- sum(sapply(model$forest$child.nodeIDs, function(tree) sum(tree[[1]] == 0)))
  predictions <- predict(model, dataset, verbose = FALSE)$predictions
  score <- if (is.factor(dataset$y)) mean(predictions == dataset$y) else
    1 - mean((predictions - dataset$y)^2) / mean((dataset$y - mean(dataset$y))^2)
  cat(format(leaf_count, scientific = FALSE), score, "\n")
}
