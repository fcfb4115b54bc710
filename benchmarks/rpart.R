# Rscript benchmarks/rpart.R fit TABLE MODEL DEPTH    DEPTH 0 prunes by ten-fold cross-validation
# Rscript benchmarks/rpart.R check TABLE MODEL        prints the leaf count and the accuracy
library(rpart)
args <- commandArgs(trailingOnly = TRUE)
dataset <- read.csv(args[2], stringsAsFactors = TRUE)
if (args[1] == "check") {
  model <- readRDS(args[3])
  cat(sum(model$frame$var == "<leaf>"),
      mean(predict(model, dataset, type = "class") == dataset$y), "\n")
  quit()
}
max_depth <- as.integer(args[4])
if (max_depth > 0) {
  # A negative cp keeps splits that remove no errors, as the other tools do.
  model <- rpart(y ~ ., dataset, maxdepth = max_depth, cp = -1, minsplit = 2, minbucket = 1,
                 xval = 0, maxsurrogate = 0, maxcompete = 0, y = FALSE)
} else {
  set.seed(0)
  model <- rpart(y ~ ., dataset, cp = 0, xval = 10, maxsurrogate = 0, maxcompete = 0, y = FALSE)
  model <- prune(model, model$cptable[which.min(model$cptable[, "xerror"]), "CP"])
}
model$where <- NULL
attr(model$terms, ".Environment") <- baseenv()
saveRDS(model, args[3], compress = FALSE)
