"""Messages of bounded size."""

from collections.abc import Sequence


def clip(text: str, limit: int) -> str:
    """The start of the text, in at most `limit` bytes."""
    data = text.encode()
    return text if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "..."


def first_line(text: str | None, limit: int = 200) -> str:
    return clip((text or "").partition("\n")[0], limit)


def some(names: Sequence[str], shown: int = 3) -> str:
    listed = ", ".join(clip(name, 60) for name in names[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown} more"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
