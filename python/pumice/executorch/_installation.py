"""The installed ExecuTorch, and the library that registers the backend with its runtime."""

import ctypes
import importlib
import warnings
from pathlib import Path

LIBRARY = Path(__file__).with_name("libpumice_executorch.so")
REMEDY = "install it with `pip install executorch==1.5.1`"


def require_executorch() -> None:
    """Neither its C++ interface nor its export passes are stable from one series to the next."""
    try:
        version = importlib.import_module("executorch.version").__version__
    except ModuleNotFoundError as error:
        raise ImportError(f"pumice.executorch needs ExecuTorch; {REMEDY}") from error
    from packaging.specifiers import SpecifierSet

    if not SpecifierSet("~=1.5.1").contains(version, prereleases=True):
        raise ImportError(
            f"pumice.executorch works with ExecuTorch 1.5, from 1.5.1 on, and this is {version}; "
            + REMEDY
        )


def register_backend() -> None:
    if not LIBRARY.exists():
        warnings.warn(
            "this Pumice was built without ExecuTorch, so it can write a .pte file but not run one "
            "from Python; build it again with executorch_ROOT set to the executorch package",
            stacklevel=3,
        )
        return
    # This loads the runtime that the library then registers with.
    importlib.import_module("executorch.extension.pybindings.portable_lib")
    ctypes.CDLL(str(LIBRARY))
