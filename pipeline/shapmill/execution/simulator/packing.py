"""Sending a simulator to another process."""

import pickle
import sys
from typing import Any

import cloudpickle

from shapmill.core.digest import Digester
from shapmill.core.errors import InputError
from shapmill.core.modules import is_findable


def pack(value: Any) -> bytes:
    """Pickle for another process, with the code of any module that it could not import."""
    digester = Digester()
    digester.digest(value)
    list(digester.parts())
    modules = (sys.modules.get(name) for name in digester.inlined_modules - {"__main__"})
    inlined = [module for module in modules if module and not is_findable(module)]
    for module in inlined:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise InputError(
            f"The simulator or its parameters cannot be sent to workers: {error}. Create such "
            "objects inside the function, or run in this process with workers=0."
        ) from error
    finally:
        for module in inlined:
            cloudpickle.unregister_pickle_by_value(module)
