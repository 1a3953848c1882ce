"""The results whose elements PyTorch leaves open, so that only a dtype and a shape are wrong."""

import re

import torch

UNSPECIFIED = re.compile(r"aten\.((new_)?empty|resize)")
TIED = re.compile(r"aten\.(sort|argsort|topk|kthvalue|mode|(nan)?median)\.")
# Only the values of these are unique, at that position. `test_linalg.py` checks the vectors.
SPECTRAL = {r"aten\.(_?linalg_)?svd\.": 1, r"aten\._?linalg_eigh\.": 0}


def is_random(operator, arguments):
    switches = [arguments.get(name) for name in ("train", "training", "dropout", "dropout_p")]
    is_off = any(switch is not None and not switch for switch in switches)
    is_seeded = torch.Tag.nondeterministic_seeded in operator.overload.tags
    return is_seeded and not is_off and "attention" not in operator.name


def depends_on_ties(operator, arguments, position):
    """Among equal elements, any position is right."""
    is_index = position > 0 or "argsort" in operator.name
    return bool(TIED.match(operator.name)) and is_index and not arguments.get("stable")


def is_open(operator, arguments, position):
    name = operator.name
    return bool(
        any(re.match(pattern, name) and position != values for pattern, values in SPECTRAL.items())
        or is_random(operator, arguments)
        or UNSPECIFIED.match(name)
        or ("embedding_bag" in name and position > 0)
    )
