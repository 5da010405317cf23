"""Shortens text and lists of names, so that a message has a bounded size."""

from collections.abc import Sequence


def clip(text: str, limit: int) -> str:
    """Returns the text, cut to at most `limit` bytes. A text that was cut ends in three dots."""
    data = text.encode()
    return text if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "..."


def first_line(text: str | None, limit: int = 200) -> str:
    return clip((text or "").partition("\n")[0], limit)


def some(names: Sequence[str], shown: int = 3, total: int | None = None) -> str:
    """Joins the first `shown` names with commas, and counts the rest of them, or of `total`."""
    listed, total = ", ".join(clip(name, 60) for name in names[:shown]), total or len(names)
    return listed if total <= shown else f"{listed} and {total - shown} more"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def byte_size(count: int) -> str:
    """Returns a number of bytes as people read it, such as 1.5 MB."""
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.{min(power, 1)}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"
