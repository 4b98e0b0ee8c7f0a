"""Simulators that the estimator was not tuned to. Parameter values are illustrative.

Each maps a boolean array (coalitions, groups) to one output for each coalition.
"""

import numpy as np
from scipy.special import ndtr


def mix(members, **pairs):
    """Each parameter's value in every coalition, from (baseline, counterfactual) pairs."""
    return {
        name: np.where(members[:, group], after, before)
        for group, (name, (before, after)) in enumerate(pairs.items())
    }


def climate(members):
    """Climate damages in 2120, from a growth model with a carbon cycle and a lagged ocean."""
    p = mix(
        members,
        growth=(0.012, 0.018), saving=(0.22, 0.26), people=(9.5, 11), decarbonising=(0.01, 0.017),
        abatement=(0.004, 0.008), airborne=(0.45, 0.55), sink=(0.004, 0.002), sensitivity=(2.6, 4),
        lag=(0.03, 0.02), damage=(0.0024, 0.005), exponent=(2, 2.5), other_forcing=(0.5, 0.2),
    )  # fmt: skip
    capital, carbon, warming = 3.0, 880.0, 1.2
    for year in range(0, 100, 2):
        labour = (p["people"] + (7.8 - p["people"]) * np.exp(-0.03 * year)) / 7.8
        loss = 1 - 1 / (1 + p["damage"] * warming ** p["exponent"])
        gross = (capital / 3) ** 0.3 * (labour * np.exp(p["growth"] * year)) ** 0.7
        emitted = 11 * gross * np.exp(-p["decarbonising"] * year) * (1 - p["abatement"] * year)
        capital = capital + 2 * (p["saving"] * gross * (1 - loss) - 0.06 * capital)
        carbon = carbon + 2 * (p["airborne"] * emitted - p["sink"] * (carbon - 590))
        forcing = np.log2(carbon / 590) + p["other_forcing"] / 3.7
        warming = warming + 2 * p["lag"] * (p["sensitivity"] * forcing - warming)
    return loss * gross


def hospital(members):
    """Hours in an emergency department: four queues in a row (Kingman's formula), with rework."""
    p = mix(
        members,
        arrivals=(8, 9.2), bursts=(1, 1.5), triage=(0.085, 0.07), doctors=(5, 6),
        consultation=(0.4, 0.43), spread=(0.8, 1.2), imaged=(0.35, 0.45), scan=(0.2, 0.16),
        rework=(0.08, 0.04), admitted=(0.25, 0.3), beds=(14, 17), stay=(4.6, 4.1),
        diverted=(0.02, 0.12),
    )  # fmt: skip

    def hours(rate, service, servers):
        load = rate * service / servers
        queue = load ** (np.sqrt(2 * servers + 2) - 1) / (servers * (1 - load))
        return service * (1 + queue * (p["bursts"] + p["spread"]) / 2)

    rate = p["arrivals"] * (1 - p["diverted"])
    return (
        hours(rate, p["triage"], 1)
        + hours(rate / (1 - p["rework"]), p["consultation"], p["doctors"]) / (1 - p["rework"])
        + p["imaged"] * hours(rate * p["imaged"], p["scan"], 1)
        + p["admitted"] * hours(rate * p["admitted"], p["stay"], p["beds"])
    )


def tax_benefit(members):
    """The Gini coefficient of 300 households' incomes after taxes and means-tested benefits."""
    p = mix(
        members,
        spread=(0.55, 0.75), premium=(0.3, 0.55), graduates=(0.2, 0.4), jobless=(0.09, 0.05),
        floor=(0.35, 0.5), wealth=(0.1, 0.22), allowance=(0.3, 0.45), basic=(0.3, 0.2),
        threshold=(2.5, 1.8), top=(0.6, 0.4), capital_tax=(0.4, 0.2), benefit=(0.4, 0.3),
        taper=(0.9, 0.55), child=(0.04, 0.1), take_up=(0.9, 0.7),
    )  # fmt: skip
    p = {name: value[:, None] for name, value in p.items()}
    rng = np.random.default_rng(0)
    skill, luck = rng.normal(size=(2, 300))
    school, job, claim = rng.random((3, 300))
    children = rng.poisson(0.9, 300)
    wage = np.exp(p["spread"] * skill + p["premium"] * (school < p["graduates"]))
    pay = np.maximum(wage, p["floor"]) * (job > p["jobless"])
    tax = p["basic"] * np.maximum(pay - p["allowance"], 0)
    tax += (p["top"] - p["basic"]) * np.maximum(pay - p["threshold"], 0)
    net = pay - tax + p["wealth"] * np.exp(0.8 * skill + luck) * (1 - p["capital_tax"])
    net += np.maximum(p["benefit"] - p["taper"] * net, 0) * (claim < p["take_up"])
    income = np.sort((net + p["child"] * children) / np.sqrt(1 + children), axis=1)
    return income @ (2 * np.arange(300) - 299) / (300 * income.sum(axis=1))


def fishery(members):
    """Mean catch over 40 years from a prey stock with a predator and a harvest control rule."""
    p = mix(
        members,
        growth=(0.7, 0.55), capacity=(1, 0.85), attack=(0.5, 0.65), handling=(1.2, 1.5),
        conversion=(0.5, 0.45), death=(0.1, 0.12), crowding=(0.1, 0.16), effort=(0.15, 0.3),
        limit=(0.1, 0.25), bycatch=(0.02, 0.1), reserve=(0, 0.2), creep=(0, 0.008),
        seasons=(0.1, 0.3), start=(0.7, 0.4),
    )  # fmt: skip
    prey, predator, catch = p["start"], 0.3, 0.0
    for year in np.arange(0, 40, 0.25):
        rule = np.clip(prey / p["limit"] - 1, 0, 1)
        fishing = p["effort"] * rule * (1 - p["reserve"]) * (1 + p["creep"] * year)
        growth = p["growth"] * (1 + p["seasons"] * np.sin(year)) * (1 - prey / p["capacity"])
        eaten = p["attack"] / (1 + p["attack"] * p["handling"] * prey)
        loss = p["death"] + p["crowding"] * predator + p["bycatch"] * fishing
        catch = catch + fishing * prey / 160
        prey, predator = (
            prey * np.exp((growth - eaten * predator - fishing) / 4),
            predator * np.exp((p["conversion"] * eaten * prey - loss) / 4),
        )
    return catch


def production_network(members):
    """Real income when 40 sectors, which buy complementary inputs, each change productivity."""
    rng = np.random.default_rng(1)
    inputs = rng.dirichlet(0.1 + 1.5 / np.arange(1, 41), size=40)
    spending = rng.dirichlet(np.ones(40))
    cost = np.exp(-0.5 * members * rng.normal(0.15, 0.35, 40))
    root_price = np.ones(members.shape)
    for _ in range(25):
        root_price = cost * (0.5 + 0.5 * root_price @ inputs.T)
    return (root_price @ spending) ** -2.0


def project(members):
    """Days to finish 60 dependent tasks, each of which is re-planned, over four scenarios."""
    rng = np.random.default_rng(2)
    days = rng.gamma(4, 3, 60) * np.where(members, rng.lognormal(0.15, 0.35, 60), 1)
    luck = rng.lognormal(0, 0.25, (60, 4, 1))
    finished = []
    for task in range(60):
        stage = task // 6
        before = 6 * (stage - 1) + rng.choice(6, 2, replace=False) if stage else []
        start = np.max([finished[other] for other in before], axis=0) if stage else 0
        finished.append(start + luck[task] * days[:, task])
    return np.max(finished[-6:], axis=0).mean(axis=0)


def bank_losses(members):
    """The chance that losses on 80 loan books, each of which is resized, exceed the capital."""
    rng = np.random.default_rng(3)
    size = rng.lognormal(0, 0.9, 80)
    exposure = size * np.where(members, rng.lognormal(0.12, 0.3, 80), 1) / size.sum()
    loadings = rng.dirichlet(np.full(5, 0.4), 80) * rng.uniform(0.02, 0.06, (80, 1))
    variance = ((exposure @ loadings) ** 2).sum(axis=1) + 0.002 * (exposure**2).sum(axis=1)
    return ndtr((exposure @ rng.uniform(0.005, 0.03, 80) - 0.07) / np.sqrt(variance))


def population(members):
    """People after 60 years, as 70 death rates and 30 birth rates change (Leslie's model)."""
    rng = np.random.default_rng(4)
    age = np.arange(70)
    hazard = 0.08 * np.exp(-age) + 0.004 + 0.0003 * np.exp(0.085 * age)
    survival = np.exp(-hazard * np.where(members[:, :70], rng.uniform(0.2, 0.6, 70), 1))
    early, late = (np.exp(-(((age[15:45] - peak) / 7) ** 2)) for peak in (24, 31))
    fertility = np.where(members[:, 70:], 0.09 * late, 0.16 * early)
    alive = np.cumprod(survival, axis=1).T
    children = fertility.T * alive[15:45]
    births = np.ones((130, len(members)))
    for year in range(70, 130):
        births[year] = np.einsum("ac,ac->c", children[::-1], births[year - 45 : year - 15])
    return np.einsum("ac,ac->c", alive[::-1], births[60:])


HELD_OUT = {
    climate: 12,
    hospital: 13,
    fishery: 14,
    tax_benefit: 15,
    production_network: 40,
    project: 60,
    bank_losses: 80,
    population: 100,
}
