import ast
import subprocess
import sys
from pathlib import Path

import nexuscore
from nexuscore.core.errors import EXCEPTION_OF_CLASS


def test_type_checkers_see_the_names_that_programs_get():
    tree = ast.parse(Path(nexuscore.__file__).read_text())
    declared = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)} - {None}
    assert declared == set(nexuscore.__all__)
    assert all(getattr(nexuscore, name).__name__ == name for name in declared)
    assert {exception.__name__ for exception in EXCEPTION_OF_CLASS.values()} < declared


def test_retrying_loads_nothing_that_reporting_needs():
    program = "import sys; from nexuscore import retry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pydantic", "httpx2", "genai_prices", "openai"} & set(loaded)
