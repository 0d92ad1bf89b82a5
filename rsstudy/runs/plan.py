"""The runs that each notebook asks for."""

from collections.abc import Callable

from rsstudy.runs import contests, explained, recipes, search
from rsstudy.runs import ncc_experiments as ncc
from rsstudy.runs import ship_experiments as ships
from rsstudy.runs import stress_experiments as stress
from rsstudy.runs.controls import controls
from rsstudy.runs.job import Job
from rsstudy.runs.profiles import Profile

Experiment = Callable[[Profile], list[Job]]

FINDINGS = "00"  # the front page, so every report has it; it trains nothing
EXPLAINED = "08"
WALKTHROUGH = "11"  # it is no part of the study, so only the demo runs it unasked
BY_NOTEBOOK: dict[str, tuple[Experiment, ...]] = {
    FINDINGS: (),
    "01": (),
    "02": (ncc.both_protocols, ncc.plain_on_ships),
    "03": (ncc.tuning_trials, ncc.ncc_ablation, ncc.ncc_on_ships),
    "04": (ships.lvam_trials, ships.lvam_ablation, ships.lvam_decorrelation, ships.lvam_longer),
    "05": (
        ships.three_level_trials,
        ships.three_level_ablation,
        ships.pooling_sweep,
        ships.fit_comparison,
    ),
    "06": (ships.paper_beta, ships.beta_sweep, ships.imbalance_factors, ships.leak_demonstration),
    "07": (contests.ship_contest, contests.aircraft_contest, controls),
    EXPLAINED: (explained.pictured_models, explained.masked_models),
    "09": (stress.less_supervision, stress.tested_models, stress.drawn_models),
    "10": (recipes.on_ships, recipes.on_aircraft, search.trials),
    WALKTHROUGH: (),
}
ALL = tuple(experiment for group in BY_NOTEBOOK.values() for experiment in group)

# A notebook's pictures need the weights of this experiment's first run, or of its first stage.
PICTURED: dict[str, Experiment] = {"04": ships.lvam_pictured, "05": ships.three_level_full}

# These are repeated on a profile's other ship datasets, with the settings chosen on its first.
ON_MORE_SHIPS = {*BY_NOTEBOOK["04"], *BY_NOTEBOOK["05"], *BY_NOTEBOOK["06"]} - {
    ships.lvam_trials,
    ships.lvam_longer,
    ships.three_level_trials,
}
