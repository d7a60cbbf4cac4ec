"""The rejects that all decoders share, so that one fault reads the same in every format."""

from .._errors import BadInput


def truncated(kind: str) -> BadInput:
    return BadInput(
        "truncated", f"the {kind.upper()} file ends too early; copy or download it again"
    )


def corrupt(kind: str, cause: str) -> BadInput:
    return BadInput(
        "corrupt", f"the {kind.upper()} file is damaged ({cause}); replace it with a good copy"
    )


def data_missing(kind: str) -> BadInput:
    return corrupt(kind, "part of its picture data is missing")


def undecodable(kind: str) -> BadInput:
    return corrupt(kind, "its data does not decode")


def unsupported(kind: str, feature: str) -> BadInput:
    return BadInput(
        "unsupported",
        f"{kind.upper()} with {feature} cannot be decoded; save it as PNG or ordinary JPEG",
    )


def check_size(kind: str, height: int, width: int, max_pixels: int) -> None:
    """Refuse a header's claim before any memory is given to it."""
    if height <= 0 or width <= 0:
        raise corrupt(kind, f"its header gives a size of {height}x{width}")
    if height * width > max_pixels:
        raise BadInput(
            "too-large",
            f"the {kind.upper()} header claims {height}x{width} pixels, over the limit of "
            f"{max_pixels:,}; shrink the image or raise the limit",
        )
