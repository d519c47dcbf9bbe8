"""The rules on our packages' shape that import-linter has no contract for."""

import graphlib
import sys
from collections import Counter
from pathlib import Path

import grimp

SOURCES = {
    "aitest_evidence": Path("packages/evidence/src"),
    "aitest_engine": Path("packages/engine/src"),
    "pytest_skill_engineering": Path("packages/plugin/src"),
}
MOST_IN_THE_PLUGIN = 0.15


def problems():
    # This graph has the imports inside functions, and those for type checking, too.
    graph = grimp.build_graph(*SOURCES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        yield f"An import cycle: {' <- '.join(error.args[1])}"

    lines = {}
    for package, folder in SOURCES.items():
        files = list(folder.rglob("*.py"))
        lines[package] = sum(len(file.read_bytes().splitlines()) for file in files)
        for name, count in Counter(file.name for file in files).items():
            if count > 1 and name != "__init__.py":
                yield f"{package} has {count} modules named {name}"

    share = lines["pytest_skill_engineering"] / sum(lines.values())
    print(f"The plugin is {share:.1%} of {sum(lines.values()):,} lines of source.")
    if share >= MOST_IN_THE_PLUGIN:
        yield f"The plugin must stay under {MOST_IN_THE_PLUGIN:.0%}. Move its logic to the engine."


sys.exit("\n".join(problems()) or None)
