"""Each module here lists its `RACES`."""

import importlib
import pkgutil


def all_races():
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return [race for name in names for race in importlib.import_module(name).RACES]
