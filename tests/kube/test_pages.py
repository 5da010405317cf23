"""A listing comes in pages of a bounded size, however large its objects are."""

import asyncio

from dagrun.kube.api import TOO_LONG, Api, ApiError
from dagrun.kube.kinds import RUN


class Sized(Api):
    page_bytes = 1000

    def __init__(self, sizes):
        self._sizes = sizes

    async def request(self, method, path, *, query, most_bytes, **_):
        start = int(query.get("continue", 0))
        items = self._sizes[start : (stop := start + query["limit"])]
        if most_bytes and sum(items) > most_bytes:
            raise ApiError(413, TOO_LONG, "too long")
        return {"items": items, "metadata": {"continue": str(stop) if stop < len(self._sizes) else ""}}


def test_pages_shrink_for_large_objects_and_leave_none_out():
    sizes = [1] * 700 + [400] * 10 + [5000] + [1] * 3

    async def listed():
        return [page["items"] async for page in Sized(sizes).pages(RUN, None, first_limit=20)]

    pages = asyncio.run(listed())
    assert [size for page in pages for size in page] == sizes
    assert [len(page) for page in pages[:3]] == [20, 40, 80]
    assert [page for page in pages if sum(page) > 1000] == [[5000]]
