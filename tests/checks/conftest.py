import venv

import pytest
from support.verdicts import active_environment  # noqa: F401


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """An environment without pytest, in which projects are checked with unittest."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder
