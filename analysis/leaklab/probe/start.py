"""Start the probe. Its modules get names that cannot shadow those of a reproduction."""

import importlib.util
import os
import sys

HERE = os.path.dirname(os.path.realpath(__file__))
PACKAGE = "_leaklab_probe"


if __name__ == "__main__":
    if sys.path[0] == HERE:
        del sys.path[0]
    # An unchanged script takes this module's place, and old Pythons clear a module that is dropped.
    sys.modules["_leaklab_start"] = sys.modules["__main__"]
    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(HERE, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    name = "tracing.tracer" if sys.argv[1] == "trace" else "main"
    importlib.import_module(f"{PACKAGE}.{name}").main()
