"""Draw a small folder of labelled images, with the faults that real ones have.

    python examples/draw_sample.py FOLDER

Five classes of shapes, in JPEGs of many sizes. Among them are three unusable files, some clutter,
one picture saved twice, and one filed under two labels. Every run draws the same pictures.
"""

import argparse
import colorsys
import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

COUNTS = {"cross": 54, "heart": 66, "ring": 60, "star": 72, "triangle": 48}
SIZES = [(160, 160), (200, 150), (240, 180), (180, 240), (256, 256), (320, 240), (360, 240)]
OVERSAMPLING = 2

Points = NDArray[np.float64]


def outline(shape: str) -> Points:
    """Corners as rows of x and y, within the unit circle."""
    turn = np.linspace(0, 2 * np.pi, 120)
    if shape == "heart":
        dip = 13 * np.cos(turn) - 5 * np.cos(2 * turn) - 2 * np.cos(3 * turn) - np.cos(4 * turn)
        return np.stack([16 * np.sin(turn) ** 3, -dip - 2], axis=1) / 17
    if shape == "ring":
        circle = np.stack([np.sin(turn), np.cos(turn)], axis=1)
        return np.concatenate([0.92 * circle, 0.56 * circle[::-1]])
    if shape == "cross":
        arm = np.array([0.26 + 0.26j, 0.26 + 0.94j, -0.26 + 0.94j])
        corners = np.concatenate([arm * 1j**quarter for quarter in range(4)])
        return np.stack([corners.real, corners.imag], axis=1)
    radii = np.array([1.05, 0.44] * 5 if shape == "star" else [1.05] * 3)
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return np.stack([radii * np.sin(angles), -radii * np.cos(angles)], axis=1)


def colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))


def backdrop(size: tuple[int, int], hue: float, random: np.random.Generator) -> Image.Image:
    """A dark gradient with a few soft lights."""
    top, bottom = colour(hue, 0.62, 0.5), colour(hue + 0.1, 0.72, 0.2)
    rows = np.linspace(top, bottom, size[1]).astype(np.uint8)
    image = Image.fromarray(np.repeat(rows[:, None], size[0], axis=1))
    pen = ImageDraw.Draw(image, "RGBA")
    for _ in range(7):
        x, y = random.uniform(0, size)
        radius = random.uniform(0.04, 0.16) * min(size)
        pen.circle((x, y), radius, fill=(*colour(hue + random.uniform(-0.1, 0.1), 0.4, 1), 26))
    return image.filter(ImageFilter.GaussianBlur(1.5))


def picture(shape: str, random: np.random.Generator) -> bytes:
    """Colours are random, so only the shape tells the class."""
    width, height = size = SIZES[random.integers(len(SIZES))]
    hue, angle = random.random(), random.uniform(-0.3, 0.3)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centre = random.uniform(0.45, 0.55, 2) * size
    corners = outline(shape) @ rotation * random.uniform(0.33, 0.42) * min(size) + centre
    mask = Image.new("L", (width * OVERSAMPLING, height * OVERSAMPLING))
    ImageDraw.Draw(mask).polygon((corners * OVERSAMPLING).ravel().tolist(), fill=255)
    mask = mask.reduce(OVERSAMPLING)

    image = backdrop(size, hue, random)
    image.paste((0, 0, 0), (2, 4), mask.filter(ImageFilter.GaussianBlur(4)).point(lambda v: v // 2))
    image.paste(colour(hue + random.uniform(0.3, 0.7), random.uniform(0.25, 0.6), 1), mask=mask)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return file.getvalue()


def sample() -> dict[str, bytes]:
    """Each file's content by its relative path."""
    random = np.random.default_rng(0)
    files = {
        f"{shape}/{shape}_{number:03d}.jpg": picture(shape, random)
        for shape, count in COUNTS.items()
        for number in range(count)
    }
    whole = picture("heart", random)
    return files | {
        "star/star_007 (copy).jpg": files["star/star_007.jpg"],
        "cross/misfiled.jpg": files["triangle/triangle_012.jpg"],
        "heart/cut_short.jpg": whole[: len(whole) // 2],
        "ring/empty.jpg": b"",
        "star/failed_download.jpg": b"<!DOCTYPE html><title>404 Not Found</title>\n",
        "README.txt": b"Drawn by examples/draw_sample.py.\n",
        ".DS_Store": b"\0\0\0\1Bud1",
        "ring/Thumbs.db": b"\xd0\xcf\x11\xe0",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw a small folder of labelled images.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    files = sample()
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # A file that is left alone keeps its time, so a refresh need not read it again.
        if not path.exists() or path.read_bytes() != content:
            path.write_bytes(content)
    print(f"Drew {len(files)} files in {folder}")


if __name__ == "__main__":
    main()
