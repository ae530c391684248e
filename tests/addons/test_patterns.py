"""A pattern that is compiled on first use must not turn out wrong only then."""

import gc
import pkgutil
import re
from importlib import import_module

import tapeline_addons
from tapeline_addons import _patterns


def test_every_pattern_compiles():
    for module in pkgutil.walk_packages(tapeline_addons.__path__, "tapeline_addons."):
        import_module(module.name)
    gc.unfreeze()
    waiting = [one for one in gc.get_objects() if type(one) is _patterns._Lazy]
    assert len(waiting) > 100
    assert all(isinstance(one.search.__self__, re.Pattern) for one in waiting)
