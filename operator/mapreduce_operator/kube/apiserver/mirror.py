"""What the operator knows of one kind of object, kept current by a watch."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from mapreduce_operator.kube.apiserver.client import Client, Json, Kind

Item = TypeVar("Item")


class Mirror(Generic[Item]):
    def __init__(self, kind: Kind, digest: Callable[[Json], Item], selector: str = "") -> None:
        self.kind = kind
        self.selector = selector
        self.items: dict[str, Item] = {}
        """By UID."""
        self.listeners: list[Callable[[Item, bool], None]] = []
        """Called with each item that changes, and whether it still exists."""
        self._digest = digest

    def put(self, body: Json) -> None:
        uid, item = body["metadata"]["uid"], self._digest(body)
        if self.items.get(uid) != item:
            self.items[uid] = item
            for listener in self.listeners:
                listener(item, True)

    def remove(self, uid: str) -> None:
        if (item := self.items.pop(uid, None)) is not None:
            for listener in self.listeners:
                listener(item, False)

    async def fill(self, client: Client, namespaces: Sequence[str]) -> None:
        for namespace in namespaces:
            async for body in client.each(self.kind, namespace, labelSelector=self.selector):
                self.put(body)

    async def prune(self, client: Client, namespaces: Sequence[str]) -> None:
        """Forget what was deleted while the watch was broken, which no event reports."""
        unseen = set(self.items)
        for namespace in namespaces:
            async for body in client.each(
                self.kind, namespace, metadata_only=True, labelSelector=self.selector
            ):
                unseen.discard(body["metadata"]["uid"])
        for uid in unseen:
            self.remove(uid)


def whole(body: Json) -> Json:
    metadata = {key: value for key, value in body["metadata"].items() if key != "managedFields"}
    return body | {"metadata": metadata}
