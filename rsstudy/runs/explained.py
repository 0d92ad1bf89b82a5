"""The models that notebook 08 explains: the first seed of some entries of notebook 07."""

from rsstudy.data import drawn
from rsstudy.runs.contests import OWN, contest
from rsstudy.runs.job import Job
from rsstudy.runs.profiles import Profile
from rsstudy.runs.stress_experiments import drawn_models


def ship_models(profile: Profile) -> list[Job]:
    return _first_seed(profile, profile.ships, ("plain", "vit", *OWN))


def aircraft_models(profile: Profile) -> list[Job]:
    return _first_seed(profile, profile.aircraft, ("plain", "ncc_net"))


def pictured_models(profile: Profile) -> list[Job]:
    return [*aircraft_models(profile), *ship_models(profile)]


def masked_models(profile: Profile) -> list[Job]:
    """Models of drawn chips, which alone have masks: outside the demo, those of notebook 09."""
    return pictured_models(profile) if profile.ships == drawn.SHIPS else drawn_models(profile)


def _first_seed(profile: Profile, dataset: str, names: tuple[str, ...]) -> list[Job]:
    jobs = contest(profile, dataset, names)
    return [job for job in jobs if job.settings.seed == profile.comparison_seeds[0]]
