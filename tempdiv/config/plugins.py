"""Loading a user's parts. A flag, a variable or an entry point asks: never a data file."""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import logging
import os
import re
import site
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType

from tempdiv._common.given import as_list
from tempdiv.config import registry
from tempdiv.config.part import Declared, Part
from tempdiv.errors import InputError, explain


def load_plugins(*sources: str | os.PathLike) -> None:
    """Make a plugin's parts, instruments and test conditions known, as `--plugin` does.

    Loading one twice is the same as loading it once.

    Args:
        *sources: Paths of Python files, or names of modules.

    Example:
        >>> tempdiv.load_plugins("my_parts.py")
        >>> tempdiv.configure(nonstat="oldest-out").period
        100
    """
    load_installed()
    for listed in sources:
        for source in as_list(listed):
            _load(os.fspath(source))


@functools.cache
def installed() -> list[str]:
    """The entry points in `tempdiv.parts`, and then `TEMPDIV_PLUGINS`, divided by , or :."""
    modules = [entry.module for entry in importlib.metadata.entry_points(group="tempdiv.parts")]
    named = map(str.strip, re.split("[,:]", os.environ.get("TEMPDIV_PLUGINS", "")))
    return [*modules, *filter(None, named)]


def load_installed() -> None:
    waiting = installed()
    while waiting:
        source = waiting.pop(0)  # First, as a plugin may itself call `configure`.
        try:
            _load(source)
        except InputError:
            waiting.insert(0, source)
            raise


def source_of(spec: type[Declared]) -> Path | None:
    """The file that defines a user's spec. None for one from a notebook or the main script."""
    file = getattr(sys.modules.get(spec.__module__), "__file__", None)
    return Path(file).resolve() if file and spec.__module__ != "__main__" else None


def sources(needed: Iterable[Part]) -> list[str]:
    """What another process must load, in order, to know the parts that this one does."""
    for spec in map(type, needed):
        if source_of(spec) is None:
            raise InputError(
                f"The {spec.kind} {spec.name} is defined in a notebook or a script, which other "
                "processes cannot import: move it to a file, and load that as a plugin."
            )
    importable = []
    for kind in registry.PARTS.values():
        importable += [spec for spec in kind.values() if not spec.is_shipped() and source_of(spec)]
    modules = list(sys.modules)  # In the order in which their imports ended.
    importable.sort(key=lambda spec: modules.index(spec.__module__))
    return list(dict.fromkeys(str(source_of(spec)) for spec in importable))


def fingerprints(specs: Iterable[Part]) -> dict[str, dict[str, str]]:
    """For each part from a plugin, the `path` and `sha256` of its file."""
    return {
        f"{spec.kind} {spec.name}": loaded[0] for spec in specs if (loaded := _loaded(type(spec)))
    }


def portable(file: str) -> str:
    """What --plugin calls this file wherever it is: its name or, in a package, its module's."""
    path = Path(file)
    return path.name if _root(path) == path.parent else _module_name(path)


def code_of(specs: Sequence[Part]) -> dict[str, dict[str, str]]:
    """The `fingerprints`, and the same for each of the user's own modules that those import."""
    imported = (file for spec in specs for file in _loaded(type(spec))[1:])
    return fingerprints(specs) | {f"module {_module_name(Path(x['path']))}": x for x in imported}


@functools.cache
def _loaded(spec: type[Declared]) -> list[dict[str, str]]:
    """A plugin's file, and then those that it imports. Cached, since an edit reloads nothing."""
    source = None if spec.is_shipped() else source_of(spec)
    paths = [source] if source and source.is_file() else []
    for path in paths:  # The list grows meanwhile.
        paths += sorted(_own_imports(path) - set(paths))
    return [{"path": str(x), "sha256": hashlib.sha256(x.read_bytes()).hexdigest()} for x in paths]


def _own_imports(path: Path) -> set[Path]:
    """The files that this one imports from beside it or from its package, but for libraries."""
    root = _root(path)
    package = path.parent.relative_to(root).parts
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            module = [*above, *(node.module.split(".") if node.module else ())]
            names += [module, *([*module, alias.name] for alias in node.names)]
    if str(root) in [*site.getsitepackages(), site.getusersitepackages()]:
        names = [name for name in names if tuple(name[:1]) == package[:1]]
    stems = [root.joinpath(*name) for name in names if name and name[0] != "tempdiv"]
    files = (file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py"))
    return set(filter(Path.is_file, files))


def _root(path: Path) -> Path:
    """The folder from which this file is imported: its own, or the one that holds its package."""
    return next(folder for folder in path.parents if not (folder / "__init__.py").exists())


def _module_name(path: Path) -> str:
    return ".".join(path.relative_to(_root(path)).with_suffix("").parts).removesuffix(".__init__")


def import_source(source: str, role: str = "plugin") -> ModuleType:
    """Import a user's file or module. `role` is what errors call it."""
    path = Path(source).expanduser()
    is_file = path.suffix == ".py" or os.sep in source
    if is_file and not (path.is_file() or (path / "__init__.py").is_file()):
        raise InputError(f"The {role} {source} does not exist: give a .py file or a module's name.")
    with _blaming(f"The {role} {source}"):
        if is_file:
            return _import_file((path if path.is_file() else path / "__init__.py").resolve())
        _reach(Path.cwd())
        return importlib.import_module(source)


def _load(source: str) -> None:
    before = registry.declared()
    num_modules = len(sys.modules)
    import_source(source)
    for kind in registry.PARTS.values():
        for spec in kind.values():
            _loaded(spec)
    if before == registry.declared() and len(sys.modules) > num_modules:
        logging.getLogger("tempdiv").warning(f"The plugin {source} defines no spec with a name.")


def _import_file(path: Path) -> ModuleType:
    """As a module of its package, or by itself. Either way it can import the files beside it."""
    for module in [*sys.modules.values()]:
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            return module
    _reach(_root(path))
    name = _module_name(path)
    if _origin(name) == path:
        return importlib.import_module(name)
    # Its name is another module's, or none that Python could import.
    name = "plugin_" + hashlib.sha256(bytes(path)).hexdigest()[:12]
    module_spec = importlib.util.spec_from_file_location(name, path)
    assert module_spec and module_spec.loader
    sys.modules[name] = importlib.util.module_from_spec(module_spec)
    try:
        module_spec.loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise
    return sys.modules[name]


def _origin(module: str) -> Path | None:
    try:
        module_spec = importlib.util.find_spec(module)
    except (ModuleNotFoundError, ValueError):
        return None
    return Path(module_spec.origin).resolve() if module_spec and module_spec.origin else None


def _reach(folder: Path) -> None:
    """Last on the path, where it hides no installed module."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


@contextlib.contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    """A plugin that fails leaves none of its parts behind."""
    before = registry.declared()
    try:
        yield
    except (Exception, SystemExit) as error:
        registry.replace(before)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame for frame in frames if frame.name == "<module>"]
        where = f", at line {lines[0].lineno} of {lines[0].filename}" if lines else ""
        cause = explain(error)
        raise InputError(f"{culprit} failed to load{where}. {cause}") from error
