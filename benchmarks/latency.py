"""Build from a store that answers 20 ms late, beside peers that wait for each answer.

python benchmarks/latency.py [--images 500]

The store is gcp-storage-emulator on loopback, and it takes its share of this machine's cores.
"""

import argparse
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import Entry, compare
from PIL import Image

from shardwright_transforms import _storage as storage

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from store_servers import serving

DELAY_SECONDS = 0.02
ONE_AT_A_TIME = """
import sys
from shardwright._cli import main
from shardwright_transforms import _storage
assert _storage._REQUESTS_IN_FLIGHT > 1
_storage._REQUESTS_IN_FLIGHT = 1
sys.exit(main())
"""
# It reads each file once where a build reads it twice, and neither splits nor validates.
SCRIPT = """
import io, sys
from google.cloud import storage
from PIL import Image
with open(sys.argv[2], "wb") as out:
    for blob in storage.Client().list_blobs(sys.argv[1].removeprefix("gs://")):
        image, small = Image.open(io.BytesIO(blob.download_as_bytes())), io.BytesIO()
        image.convert("RGB").resize((224, 224), Image.BILINEAR).save(small, "JPEG", quality=95)
        out.write(small.getvalue())
"""


def photo(number: int) -> bytes:
    cells = np.random.default_rng(number).integers(0, 256, (15, 20, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(cells).resize((320, 240), Image.Resampling.BICUBIC).save(file, "JPEG")
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=500)
    images = parser.parse_args().images
    with serving("gs") as store, tempfile.TemporaryDirectory() as work:
        bucket, out = store.new_bucket(), Path(work, "out")
        for number in range(images):
            storage.write(f"{bucket}/{number % 5}/{number}.jpg", photo(number))
        build = ["build", bucket, out, "--size=224", "--workers=2"]
        ours = [sys.executable, "-m", "shardwright", *build]

        def late() -> None:
            store.delay = DELAY_SECONDS

        entries = {
            "shardwright": Entry(ours, out, late),
            "  one read a worker": Entry([sys.executable, "-c", ONE_AT_A_TIME, *build], out, late),
            "  without the delay": Entry(ours, out, store.reset),
            "serial script": Entry(
                [sys.executable, "-c", SCRIPT, bucket, f"{out}.bin"], None, late
            ),
        }
        found = {name: each["seconds"] for name, each in compare(entries, 1).items()}
    print(f"\n{images:,} images, {DELAY_SECONDS * 1000:.0f} ms added to each request")
    for name, seconds in found.items():
        print(f"{name:<22}{seconds:8.2f} s{seconds / found['shardwright']:7.2f}x")


if __name__ == "__main__":
    main()
