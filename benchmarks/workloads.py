"""Each workload as ours and its peers' commands. Ratios are to the first."""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import inputs
from measuring import Entry

OURS = [sys.executable, "-m", "shardwright"]
PEERS = Path(__file__).parent / "peers"
PHOTO_PEERS = {
    "tf.data, AUTOTUNE": "tfdata",
    "tf.data, fixed threads": "threads",
    "antialiased tf.data": "antialiased",
    "Pillow process pool": "pillow",
    "Daft": "daft",
    "TFDS builder": "tfds",
    "stock Beam": "beam",
}

FAST_PEERS = ("tf.data, AUTOTUNE", "tf.data, fixed threads", "Pillow process pool", "Daft")

Entries = dict[str, Entry]


@dataclass(frozen=True)
class Workloads:
    data: Path
    work: Path
    python: Path  # of the peers' environment
    daft_python: Path

    def photos(self) -> Entries:
        """36,000 photos to 224x224 JPEG."""
        tenth = self._build(self._flowers(3600), "--size=224")
        return self._photos(self._flowers(36_000), *PHOTO_PEERS) | {"shardwright, 3,600": tenth}

    def archive(self) -> Entries:
        """The 36,000 photos from a tar file, beside their folder."""
        folder = self._flowers(36_000)
        tar = inputs.once(self.work / f"{folder.name}.tar", partial(inputs.tar, folder))
        return {"folder": self._build(folder, "--size=224"), "tar": self._build(tar, "--size=224")}

    def camera(self) -> Entries:
        """400 camera JPEGs of 8 megapixels or more, to 224x224 JPEG."""
        originals = sorted((self.data / "camera").glob("*.[jJ][pP]*"))
        source = inputs.once(self.work / "camera", partial(inputs.copies, originals, count=400))
        return self._photos(source, *FAST_PEERS)

    def png(self) -> Entries:
        """5,500 photos as PNG, to 224x224 PNG."""
        make = partial(inputs.png_copies, self._originals, count=5500)
        return self._photos(inputs.once(self.work / "png-5500", make), *FAST_PEERS)

    def tiny(self) -> Entries:
        """200,000 PNG files of 32x32, at their own size."""
        make = partial(inputs.tiny_images, self._originals, count=200_000)
        source = inputs.once(self.work / "tiny-200000", make)
        return {"shardwright": self._build(source), "bare loop": self._bare_loop(source)}

    def table(self) -> Entries:
        """A CSV of 2 million rows and 20 columns."""
        source = self._csv(2_000_000)
        loop = self._peer("loops.py", "table", source)
        return {"shardwright": self._build(source), "pandas loop": loop}

    def array(self) -> Entries:
        """A 4 GB .npy, fully shuffled, beside a plain copy of it."""
        source = inputs.once(self.work / "array", partial(inputs.big_array, gigabytes=4))
        copy = Entry(["cp", "-r", "--reflink=never", source, self._out], self._out)
        return {"shardwright": self._build(source), "cp": copy}

    def mnist(self) -> Entries:
        """All of MNIST, where start-up dominates."""
        source = self.data / "mnist"
        loop = self._peer("loops.py", "mnist", source)
        return {"shardwright": self._build(source, "--split=validation=5000"), "usual loop": loop}

    def load_photos(self) -> Entries:
        """A shuffled epoch of 28,800 photos."""
        return self._readers("photos", self._built(self._flowers(36_000), "--size=224"))

    def load_table(self) -> Entries:
        """A shuffled epoch of 400,000 rows."""
        return self._readers("table", self._built(self._csv(500_000)))

    def startup(self) -> Entries:
        """Commands that should feel instant."""
        return {
            "--help": Entry([*OURS, "--help"]),
            "inspect": Entry([*OURS, "inspect", self.data / "tfrecords/penguins.gz"]),
            "import apache_beam": Entry([sys.executable, "-c", "import apache_beam"]),
        }

    @property
    def _out(self) -> Path:
        return self.work / "out"

    @property
    def _originals(self) -> list[Path]:
        return sorted((self.data / "flowers").glob("*/*.jpg"), key=lambda path: path.name)

    def _flowers(self, count: int) -> Path:
        make = partial(inputs.copies, self._originals, count=count)
        return inputs.once(self.work / f"flowers-{count}", make)

    def _csv(self, rows: int) -> Path:
        return inputs.once(self.work / f"table-{rows}.csv", partial(inputs.table, rows=rows))

    def _build(self, source: Path, *options: str) -> Entry:
        return Entry([*OURS, "build", source, self._out, *options], self._out)

    def _built(self, source: Path, *options: str) -> Path:
        dataset = self.work / f"built-{source.stem}"
        subprocess.run([*OURS, "build", source, dataset, *options], check=True, capture_output=True)
        return dataset

    def _peer(self, script: str, name: str, source: Path) -> Entry:
        python = self.daft_python if name == "daft" else self.python
        return Entry([python, PEERS / script, name, source, self._out], self._out)

    def _photos(self, source: Path, *peers: str) -> Entries:
        others = {name: self._peer("photos.py", PHOTO_PEERS[name], source) for name in peers}
        ours, limit = self._build(source, "--size=224"), self._bare_loop(source, 224)
        return {"shardwright": ours, "bare loop": limit, **others}

    def _bare_loop(self, source: Path, *side: int) -> Entry:
        return Entry([sys.executable, PEERS / "bare_loop.py", source, *side])

    def _readers(self, kind: str, dataset: Path) -> Entries:
        readers = {
            "shardwright": (sys.executable, "shardwright"),
            "hand-tuned tf.data": (self.python, "tuned"),
            "TFDS": (self.python, "tfds"),
        }
        script, version = PEERS / "readers.py", max(dataset.glob("v*"))
        return {
            name: Entry([python, script, reader, kind, version], reports_seconds=True)
            for name, (python, reader) in readers.items()
        }


NAMES = [name for name in vars(Workloads) if not name.startswith("_")]
