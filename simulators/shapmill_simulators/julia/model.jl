# Output and consumption per worker in the steady state of a Solow model.
function steady_state(saving, population_growth, productivity, alpha, depreciation)
    capital = (saving * productivity / (population_growth + depreciation))^(1 / (1 - alpha))
    output = productivity * capital^alpha
    return (; output, consumption = (1 - saving) * output)
end

outputs = steady_state(parse.(Float64, ARGS[2:end])...)
open(ARGS[1], "w") do file
    for (name, value) in pairs(outputs)
        println(file, name, ",", value)
    end
end
