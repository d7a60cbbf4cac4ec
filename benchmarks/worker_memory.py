"""Peak memory with huge images, and with many workers: python benchmarks/worker_memory.py"""

import argparse
import io
import sys
import tempfile
from pathlib import Path

from measuring import Entry, compare
from PIL import Image


def write_pngs(folder: Path, count: int, side: int) -> Path:
    """Copies of one flat picture. A number after its end keeps them from being duplicates."""
    file = io.BytesIO()
    Image.new("RGB", (side, side), "teal").save(file, "png", compress_level=1)
    for number in range(count):
        path = folder / "ab"[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.getvalue() + str(number).encode())
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--huge", type=int, default=32, help="The number of 100-megapixel PNGs.")
    huge = parser.parse_args().huge
    with tempfile.TemporaryDirectory() as work:
        output = Path(work, "out")

        def build(count: int, side: int, workers: int) -> Entry:
            source = write_pngs(Path(work, str(side)), count, side)
            command = [sys.executable, "-m", "shardwright", "build", source, output]
            return Entry([*command, "--size=224", f"--workers={workers}"], output)

        entries = {
            "100 tiny PNGs, 16 workers": build(100, 32, 16),
            f"{huge} PNGs of 100 megapixels, 4 workers": build(huge, 10_000, 4),
        }
        compare(entries, rounds=1)


if __name__ == "__main__":
    main()
