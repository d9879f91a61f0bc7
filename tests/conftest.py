import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real kernels (../shared/corpus) is not here")
    return CORPUS


@pytest.fixture(scope="session")
def missing():
    """Skips a test for want of something. CI installs everything, so there the test fails."""

    def give_up(what):
        if os.environ.get("PTOSCHED_REQUIRE_TOOLS"):
            pytest.fail(f"{what} is not installed")
        pytest.skip(f"{what} is not installed")

    return give_up


@pytest.fixture(scope="session")
def tool(missing):
    """Finds a program such as llc-19."""
    return lambda name: shutil.which(name) or missing(name)
