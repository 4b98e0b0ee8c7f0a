function capital = steady_capital(p)
% The capital per worker at which investment just makes up for depreciation and new workers.
    dilution = p.population_growth + p.depreciation;
    capital = (p.saving * p.productivity / dilution) ^ (1 / (1 - p.alpha));
end
