import runpy
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/api_reference.py"


def test_the_reference_is_that_of_todays_docstrings():
    script = runpy.run_path(str(SCRIPT))
    assert script["PAGE"].read_text() == script["page"](), "run scripts/api_reference.py"
