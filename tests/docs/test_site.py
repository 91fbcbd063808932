"""The manual builds as a site, with search and an entry for every exported name."""

import json
import subprocess
import sys
from pathlib import Path

import assay

ROOT = Path(__file__).parents[2]


def test_the_site_builds_with_no_warning(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path / "site"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    index = json.loads((tmp_path / "site/search/search_index.json").read_text())
    assert {f"reference/api.html#assay.{name}" for name in assay.__all__} <= {
        entry["location"] for entry in index["docs"]
    }
