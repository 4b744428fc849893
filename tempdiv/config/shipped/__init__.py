"""The specs of the parts that come with tempdiv. They use the same door as a plugin's."""

# ruff: noqa: F401, I001
# A spec can share only a setting that has been declared, so the order matters.
from tempdiv.config.shipped import priors, problems, schedules, models, optimisers
