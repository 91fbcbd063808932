import graphlib
import re
import tomllib
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside a function, or under TYPE_CHECKING, count too."""
    graph = grimp.build_graph("assay", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        raise AssertionError(" imports ".join(reversed(error.args[1]))) from None


def test_the_map_on_the_architecture_page_is_the_one_that_is_enforced():
    table = (ROOT / "docs/architecture.md").read_text().partition("## The map")[2]
    rows = [re.findall(r"`(\w+)`", cell) for cell in re.findall(r"(?m)^\| (`[^|]*)\|", table)]
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    assert rows == [layer.split(" | ") for layer in contract["layers"]]
