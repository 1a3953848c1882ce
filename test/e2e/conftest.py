import shlex

import pytest
import torch

pytest.register_assert_rewrite("harness")

from harness import Pumice  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--lower-flags",
        default="",
        help="more flags for each lowering, as --lower-flags=--cpu-only",
    )
    parser.addoption("--sweep-ops", default="", help="sweep only the operators that match")
    parser.addoption("--sweep-seed", type=int, default=0, help="draw other samples")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def pumice(tmp_path, pytestconfig):
    return Pumice(tmp_path, shlex.split(pytestconfig.getoption("--lower-flags")))


@pytest.fixture(params=["default", "core"])
def form(request):
    """As exported, and after `run_decompositions()`."""
    return request.param


@pytest.fixture(params=["buffer", "texture"])
def storage(request):
    return request.param
