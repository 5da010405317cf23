"""The versions of Kubernetes that the launchers can start. The variable KUBERNETES chooses one."""

from typing import NamedTuple


class Release(NamedTuple):
    programs: str
    """The newest patch release that conda-forge has."""
    kind_image: str
    """A patch release for which kind has published a node image."""


RELEASES = {
    "1.30": Release("1.30.3", "1.30.13"),
    "1.31": Release("1.31.4", "1.31.14"),
    "1.32": Release("1.32.3", "1.32.11"),
    "1.33": Release("1.33.4", "1.33.7"),
    "1.34": Release("1.34.3", "1.34.3"),
}
DEFAULT_VERSION = "1.34"
VERSION_VARIABLE = "KUBERNETES"
