"""Runs whose settings agree, but whose code or files did not. Nothing here starts JAX."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tempdiv.config import Config, plugins
from tempdiv.errors import InputError
from tempdiv.store import header
from tempdiv.store.folder import RunFolder
from tempdiv.store.parts import Parts

Versions = dict[str, set[str]]
"""For each thing that settings only name, such as a plugin's part, the digests of its contents."""


def mixed(folders: Iterable[Path], about_to_train: Iterable[Config] = ()) -> dict[Path, str]:
    """Warn of each plugin or file of which these runs have used more than one version.

    The plugins of the runs that are `about_to_train` count as they are now. Returns a short name
    for the versions that each affected run used.
    """
    used = {folder: _used_by(RunFolder(folder)) for folder in folders}
    users: dict[str, dict[str, str]] = defaultdict(dict)
    for folder, versions in used.items():
        for thing, digests in versions.items():
            users[thing] = dict.fromkeys(digests, str(folder)) | users[thing]
    specs = {type(spec): spec for config in about_to_train for spec in config.specs()}
    for part, file in plugins.fingerprints(specs.values()).items():
        users[f"the plugin of the {part}"].setdefault(file["sha256"], "the file as it is now")

    changed = {thing: own for thing, own in users.items() if len(own) > 1}
    for thing, own in changed.items():
        listed = ", ".join(f"{digest[:8]} ({user})" for digest, user in own.items())
        logging.getLogger("tempdiv").warning(
            f"These runs have {len(own)} versions of {thing}: {listed}. Unless the change altered "
            "no result, a mean over them mixes different things: train the older runs again, or "
            "tell them apart by the column code_version."
        )
    names = {}
    for folder, versions in used.items():
        short_digests = set()
        for thing in changed:
            short_digests.update(digest[:8] for digest in versions.get(thing, ()))
        if name := "+".join(sorted(short_digests)):
            names[folder] = name
    return names


def _used_by(folder: RunFolder) -> Versions:
    versions: Versions = defaultdict(set)
    try:
        config = folder.config()
        for launch in folder.launched():
            for part, file in launch.get("plugins", {}).items():
                versions[f"the plugin of the {part}"].add(file["sha256"])
        if isinstance(config, Config) and config.tasks and folder.checkpoint.exists():
            head, _ = header.read(folder.checkpoint)
            if file := (head.origin or {}).get("tasks"):
                versions[f"the task set {config.tasks}"].add(file["sha256"])
        elif isinstance(config, Parts):
            # Programs can be compared only between equal parts, within one environment.
            kind = _digest([config.parts, config.programs.get("environment")])[:8]
            versions[f"the experiment {config.name} ({kind})"].add(_digest(config.programs))
    except (InputError, OSError):  # Its status says why.
        pass
    return versions


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
