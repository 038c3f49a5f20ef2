"""Where the package, the manual's Python and the orchestrators are."""

import subprocess

from docs.manual import ROOT, blocks
from servers import TOOLS

PACKAGE = ROOT / "python"
ORCHESTRATORS = TOOLS / "orchestrators/bin"
ORDERS, RULES = "examples/orders", "examples/rules.yaml"


def python_blocks(page: str) -> list[str]:
    return [text for language, text in blocks(ROOT / "docs" / page) if language == "python"]


def manual_file(name: str) -> str:
    [text] = (text for text in python_blocks("python.md") if text.startswith(f"# {name}\n"))
    return text


def run(*command: object, code: int = 0, **how: object) -> str:
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600, **how
    )
    assert done.returncode == code, done.stdout[-8000:]
    return done.stdout
