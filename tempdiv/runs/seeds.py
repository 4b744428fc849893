"""Which folder each seed of a run goes to."""

from pathlib import Path

from tempdiv.errors import InputError
from tempdiv.runs.config import MOST_SEEDS, Config
from tempdiv.runs.folder import RunFolder
from tempdiv.runs.layers import count


def with_seeds(config: Config, seeds: object) -> list[Config]:
    """`seeds` configurations, with seeds that count up from this one's."""
    number = count("--seeds", seeds, 1, min(MOST_SEEDS, 2**31 - config.seed))
    return [config.model_copy(update={"seed": config.seed + i}) for i in range(number)]


def place_seeds(
    config: Config, out: Path, seeds: object = None, restart: bool = False
) -> list[tuple[RunFolder, Config]]:
    """Each seed's folder and configuration, once it is known that they may be used."""
    if seeds is None:
        if any(out.glob("seed-*/config.json")):
            raise InputError(
                f"{out} holds a run for each seed: add --seeds, or choose another --out."
            )
        places = [(RunFolder(out), config)]
    else:
        places = [(RunFolder(out / f"seed-{x.seed}"), x) for x in with_seeds(config, seeds)]
        if RunFolder(out).checkpoint.exists():
            raise InputError(
                f"{out} holds a single run: leave out --seeds, or choose another --out."
            )
    for folder, own in places:
        folder.check(own, restart)
    return places
