"""The shipped studies: a file for each, in a folder for each scale."""

from pathlib import Path

FOLDER = Path(__file__).parent
SCALES = ("small", "paper")
STUDIES = sorted(path.stem for path in (FOLDER / "small").glob("*.toml"))
