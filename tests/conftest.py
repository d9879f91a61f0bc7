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
def tool():
    """Finds a program such as llc-19. CI installs them all, so there a missing one fails."""

    def find(name):
        if path := shutil.which(name):
            return path
        if os.environ.get("PTOSCHED_REQUIRE_TOOLS"):
            pytest.fail(f"{name} is not installed")
        pytest.skip(f"{name} is not installed")

    return find
