"""The objects of one resource, read from kopf's indexes.

Only kopf can write to those, and only from a watch. So what the operator learns first, such as a
pod that it has just created, is *assumed* here until the watch next reports on that object.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping
from typing import Any, Generic, TypeVar

import kopf

from mapreduce_operator.kube.apiserver.objects import Json, Resource, owner_uid

Item = TypeVar("Item")
Owner = tuple[str, str]
"""A namespace and a UID, since an object in any namespace may name any owner."""


class Index(Generic[Item]):
    def __init__(self, resource: Resource, parse: Callable[[Json], Item], selector: str = ""):
        self.resource, self.selector, self._parse = resource, selector, parse
        self.listeners: list[Callable[[Item, bool], None]] = []
        """Called with each item that is reported, and whether it still exists."""
        self._by_uid: Mapping[str, Collection[Item]] = {}
        self._by_owner: Mapping[Owner, Collection[str]] = {}
        self._assumed: dict[str, tuple[Owner, Item]] = {}
        self._assumed_deleted: set[str] = set()

    def get(self, uid: str) -> Item | None:
        if uid in self._assumed_deleted:
            return None
        if uid in self._assumed:
            return self._assumed[uid][1]
        return next(iter(self._by_uid.get(uid, ())), None)

    def uids(self) -> set[str]:
        return {*self._by_uid, *self._assumed} - self._assumed_deleted

    def all(self) -> list[Item]:
        return self._items([*self._by_uid, *self._assumed])

    def owned_by(self, namespace: str, uid: str) -> list[Item]:
        owner = namespace, uid
        assumed = [each for each, (its_owner, _) in self._assumed.items() if its_owner == owner]
        return self._items([*self._by_owner.get(owner, ()), *assumed])

    def assume(self, body: Json) -> None:
        uid, item = body["metadata"]["uid"], self._parse(body)
        self._assumed[uid] = _owner(body), item
        self._notify(item, True)

    def assume_created(self, body: Json) -> None:
        if body["metadata"]["uid"] not in self._by_uid:
            self.assume(body)

    def assume_deleted(self, uid: str) -> None:
        if (item := self.get(uid)) is not None:
            self._assumed.pop(uid, None)
            if uid in self._by_uid:
                self._assumed_deleted.add(uid)
            self._notify(item, False)

    def register(self, registry: kopf.OperatorRegistry, filled: asyncio.Event) -> None:
        """Sets `filled` at the first event, which kopf holds back until every index is full."""
        resource = self.resource.group, self.resource.version, self.resource.plural
        name = self.resource.plural

        @kopf.index(*resource, id=f"{name}_by_uid", registry=registry)
        async def by_uid(body: Any, **_: Any) -> dict[str, Item]:
            return {body["metadata"]["uid"]: self._parse(dict(body))}

        @kopf.index(*resource, id=f"{name}_by_owner", registry=registry)
        async def by_owner(body: Any, **_: Any) -> dict[Owner, str]:
            return {_owner(body): body["metadata"]["uid"]}

        @kopf.on.startup(id=name, registry=registry)
        async def keep_indexes(**indexes: Any) -> None:
            self._by_uid, self._by_owner = indexes[f"{name}_by_uid"], indexes[f"{name}_by_owner"]

        @kopf.on.event(*resource, id=name, registry=registry)
        async def on_event(event: Any, **_: Any) -> None:
            filled.set()
            uid = event["object"]["metadata"]["uid"]
            self._assumed.pop(uid, None)
            if event["type"] == "DELETED":
                self._assumed_deleted.discard(uid)
                self._notify(self._parse(event["object"]), False)
            elif (item := self.get(uid)) is not None:
                self._notify(item, True)

    def _items(self, uids: list[str]) -> list[Item]:
        return [item for item in map(self.get, dict.fromkeys(uids)) if item is not None]

    def _notify(self, item: Item, exists: bool) -> None:
        for listener in self.listeners:
            listener(item, exists)


def _owner(body: Json) -> Owner:
    return body["metadata"].get("namespace", ""), owner_uid(body)
