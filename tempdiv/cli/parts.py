"""`tempdiv parts`."""

import inspect
import itertools
from typing import TYPE_CHECKING, Any

from .output import AsJson, print_json

if TYPE_CHECKING:
    from tempdiv.config import Spec


def parts(as_json: AsJson = False) -> None:
    """List every prior, schedule, problem, model, head, optimiser and metric, with its settings."""
    from tempdiv.config import registry

    found = [_describe(spec) for kind in registry.PARTS.values() for spec in kind.values()]
    if as_json:
        print_json({"parts": found})
        return
    for (kind, flag), specs in itertools.groupby(found, lambda x: (x["kind"], x["flag"])):
        print(f"{kind.capitalize()}s, chosen by {flag}")
        for x in specs:
            print(f"  {x['name']:14} {x['help']}" + (f"  [{x['plugin']}]" if x["plugin"] else ""))
            for own in x["settings"]:
                default = "" if own["default"] is None else f" = {own['default']}"
                print(f"  {'':14}   {registry.flag(own['name'])}{default}")
        print()
    print("`tempdiv train --help` explains each setting, and --plugin adds parts of your own.")


def _describe(spec: "type[Spec]") -> dict[str, Any]:
    from tempdiv.config import plugins, precedence, registry

    usual = {name: x.default for name, x in registry.settings().items()}
    usual |= precedence.preset_layer("small") | dict(spec.defaults)
    return {
        "kind": spec.kind,
        "flag": registry.flag(spec.chooser),
        "name": spec.name,
        "help": inspect.cleandoc(spec.__doc__ or "").partition("\n")[0],
        "plugin": None if spec.is_shipped() else str(plugins.source_of(spec)),
        "settings": [
            {
                "name": x,
                "default": usual[x],
                "help": registry.describe(x),
            }
            for x in spec.uses()
        ],
    }
