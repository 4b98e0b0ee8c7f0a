# Mean output and consumption per worker over 1,000 years of a Solow model with random productivity.
arguments <- commandArgs(trailingOnly = TRUE)
p <- jsonlite::fromJSON(arguments[1])
set.seed(as.integer(arguments[3]))

dilution <- p$population_growth + p$depreciation
capital <- (p$saving * p$productivity / dilution)^(1 / (1 - p$alpha))
shocks <- exp(rnorm(1000, sd = p$volatility))
output <- numeric(length(shocks))
for (year in seq_along(shocks)) {
  output[year] <- p$productivity * shocks[year] * capital^p$alpha
  capital <- (1 - dilution) * capital + p$saving * output[year]
}

write.csv(data.frame(output = mean(output), consumption = (1 - p$saving) * mean(output)), arguments[2])
