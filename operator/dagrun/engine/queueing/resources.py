"""Works out what a pod asks of a quota, counting as a ResourceQuota does."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from dagrun.api.base import JsonObject, parse_quantity
from dagrun.api.quota import NODES, REQUESTS_PREFIX

# In thousandths, by the names of a quota's `hard`.
Amounts = Mapping[str, int]
_Requests = tuple[tuple[str, int], ...]

ONE = 1000
_BEYOND_ANY_CAP = ONE * 10**100
_MUST_BE_KNOWN = (f"{REQUESTS_PREFIX}cpu", f"{REQUESTS_PREFIX}memory")


@dataclass(frozen=True, slots=True)
class Demand:
    """Holds the amounts that one or more pods count against a quota."""

    amounts: Amounts
    unknown: frozenset[str] = frozenset()
    """CPU or memory that some container leaves open."""


@dataclass(frozen=True, slots=True)
class PodRequests:
    """Holds the requests that a pod spec declares, in a form that can be hashed and compared."""

    containers: tuple[_Requests, ...] = ((),)
    init: tuple[tuple[bool, _Requests], ...] = ()
    """The init containers' requests in order, each with whether the container goes on as a sidecar."""
    whole_pod: _Requests = ()
    overhead: _Requests = ()


def _amount(quantity: str | float) -> int:
    """Parses a quantity into thousandths.

    The API server also takes exponents that dagrun's fields refuse, such as `1e102`. These become an amount that no cap
    has room for.
    """
    try:
        return parse_quantity(quantity)
    except ValueError:
        return _BEYOND_ANY_CAP


def requests_of(quantities: JsonObject | None) -> _Requests:
    """Converts a Kubernetes resource list to sorted pairs of a quota's resource name and an amount."""
    return tuple(sorted((REQUESTS_PREFIX + name, _amount(each)) for name, each in (quantities or {}).items()))


def _declared(holder: JsonObject) -> _Requests:
    resources = holder.get("resources") or {}
    return requests_of((resources.get("limits") or {}) | (resources.get("requests") or {}))


def pod_requests(spec: JsonObject) -> PodRequests:
    """Reads the requests of a pod spec. A limit stands in for a missing request."""
    return PodRequests(
        tuple(_declared(container) for container in spec["containers"]),
        tuple((each.get("restartPolicy") == "Always", _declared(each)) for each in spec.get("initContainers") or ()),
        _declared(spec),
        requests_of(spec.get("overhead")),
    )


@lru_cache(maxsize=4096)
def _pod_demand(pod: PodRequests, defaults: _Requests) -> Demand:
    unknown: set[str] = set()

    def filled(requests: _Requests) -> Counter[str]:
        amounts = Counter(dict(defaults + requests))
        unknown.update(name for name in _MUST_BE_KNOWN if name not in amounts)
        return amounts

    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for stays, requests in pod.init:
        peak |= sidecars + filled(requests)
        if stays:
            sidecars += filled(requests)
    peak |= sum(map(filled, pod.containers), sidecars)
    total = Counter({**peak, **dict(pod.whole_pod)}) + Counter(dict(pod.overhead))
    return Demand({**total, NODES: ONE}, frozenset(unknown - dict(pod.whole_pod).keys()))


def demand_of(pods: Iterable[PodRequests], defaults: _Requests) -> Demand:
    """Returns what the pods need together.

    `defaults` are the LimitRange's requests, which fill in those that a container leaves out.
    """
    demands = [_pod_demand(pod, defaults) for pod in pods]
    if len(demands) == 1:
        return demands[0]
    amounts: Counter[str] = Counter()
    for demand in demands:
        amounts.update(demand.amounts)
    return Demand(amounts, frozenset().union(*(demand.unknown for demand in demands)))
