"""Tell a file's format from its first bytes. Names lie too often to be asked."""

import re
from functools import cache
from importlib.util import find_spec

from .._errors import BadInput

EXTENSIONS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".gif"}
    | {".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".hif", ".ppm", ".pgm", ".pbm", ".pnm"}
)
HEAD_BYTES = 64

# Where the magic is plain letters, a binary field after it is matched too, to rule out text.
_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)"
    rb"|(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<bmp>BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0)"
    rb"|(?P<gif>GIF8[79]a(?![\t\n\r -~]{7}))"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<webp>RIFF....WEBPVP8[ LX])",
    re.DOTALL,
)
# Netpbm's header is text, so all that follows it in the head has to fit too.
_NETPBM = re.compile(
    rb"P[1-6][\s\d]*\s#|P[1-3](?:\s+\d+){3}[\s\d]*\Z|P4(?:\s+\d+){2}\s|P[56](?:\s+\d+){3}\s"
)
_AVIF_BRANDS = frozenset({b"avif", b"avis"})
_HEIC_BRANDS = frozenset({b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"})

_CONVERT = "save it as PNG or JPEG"
_LOOKALIKES = [
    (re.compile(pattern, re.DOTALL), reason, detail)
    for pattern, reason, detail in (
        (
            rb"version https://git-lfs",
            "not-an-image",
            "the file is a Git LFS pointer; run `git lfs pull` to fetch the image",
        ),
        (
            rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<[?!](?!doctype html)[^>]*>\s*)*<svg",
            "unsupported",
            f"SVG drawings have no pixels; {_CONVERT}",
        ),
        (
            rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|!--|html|head|body|title|h1|script|meta)",
            "not-an-image",
            "the file is an HTML page, probably from a failed download; download it again",
        ),
        (
            rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml|\{\s*\")",
            "not-an-image",
            "the file is XML or JSON text, probably from a failed download; download it again",
        ),
        (
            rb".PNG[\r\n]+\x1a|\x89PNG",
            "corrupt",
            "the PNG signature is damaged, as by a transfer in text mode; copy it again as binary",
        ),
        (rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "unsupported", f"JPEG 2000 is not read; {_CONVERT}"),
        (rb"\0\0\0\x0cJXL |\xff\x0a", "unsupported", f"JPEG XL is not read; {_CONVERT}"),
        (rb"8BPS\0", "unsupported", f"Photoshop files are not read; {_CONVERT}"),
        (rb".{128}DICM", "unsupported", f"DICOM is not read; {_CONVERT}"),
        (rb"%PDF-", "not-an-image", "the file is a PDF document; export its pages as PNG or JPEG"),
        (
            rb"\x1f\x8b\x08|PK\x03\x04",
            "not-an-image",
            "the file is a gzip or zip archive; unpack it",
        ),
    )
]


def sniff(head: bytes) -> str | None:
    """The image format that a file's first `HEAD_BYTES` bytes announce, if any."""
    if match := _SIGNATURES.match(head):
        return match.lastgroup
    if head[:2] == b"\0\0" and head[4:8] == b"ftyp":
        end = min(int.from_bytes(head[:4]), HEAD_BYTES)
        brands = {head[start : start + 4] for start in range(8, end, 4)}
        if brands & _AVIF_BRANDS:
            return "avif"
        if brands & _HEIC_BRANDS:
            return "heic"
    return "ppm" if _NETPBM.match(head[:HEAD_BYTES]) else None


def identify(data: bytes) -> str:
    """The format of a file we can open. Raises `BadInput`, saying what it is instead."""
    kind = sniff(data)
    if kind is None:
        raise _diagnose(data[:512])
    if kind == "heic" and not has_heif():
        raise BadInput(
            "unsupported",
            "HEIC needs the heif extra; run `pip install '.[heif]'` in Shardwright's folder",
        )
    return kind


@cache
def has_heif() -> bool:
    return find_spec("pillow_heif") is not None


def _diagnose(head: bytes) -> BadInput:
    if not head:
        return BadInput("empty", "the file has no bytes; copy or download it again")
    for pattern, reason, detail in _LOOKALIKES:
        if pattern.match(head):
            return BadInput(reason, detail)
    return BadInput(
        "not-an-image",
        f"the file starts with the bytes {head[:8].hex(' ')}, unlike any JPEG, PNG, BMP, GIF, "
        "TIFF, WebP, AVIF, HEIC or PPM; remove it or convert it",
    )
