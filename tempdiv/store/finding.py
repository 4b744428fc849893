"""Finding the runs below a folder. Nothing here starts JAX."""

import os
from collections.abc import Iterator
from pathlib import Path

from tempdiv.errors import InputError
from tempdiv.store.folder import RunFolder
from tempdiv.store.parts import Recipe


def begun(root: Path) -> dict[str, Recipe | None]:
    """Every launched run at any depth, by its folder relative to `root`, with what it recorded."""
    folders = (folder for folder in map(RunFolder, folders_below(root)) if folder.has_begun())
    return {folder.path.relative_to(root).as_posix(): recipe_of(folder) for folder in folders}


def no_runs(root: Path) -> InputError:
    problem = "holds no runs" if root.exists() else "does not exist"
    return InputError(f"{root} {problem}: give the --out of `tempdiv train` or `tempdiv sweep`.")


def recipe_of(folder: RunFolder) -> Recipe | None:
    try:
        return folder.config()
    except (InputError, OSError):  # Its status says why.
        return None


def folders_below(root: Path) -> Iterator[Path]:
    """`root` and all below it, links included, each once. Hidden folders are passed over."""
    seen = set()
    for parent, names, _ in os.walk(root, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:
            names.clear()
            continue
        seen.add(real)
        names[:] = sorted(name for name in names if not name.startswith("."))
        names.sort(key=lambda name: Path(parent, name).is_symlink())  # A run goes by its real name.
        yield Path(parent)
