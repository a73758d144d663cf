"""The states of a master, which hands out tasks only while it is scheduling."""

from enum import Enum, auto


class MasterState(Enum):
    RECOVERING = auto()
    SCHEDULING = auto()
    SUSPENDED = auto()


MASTER_TRANSITIONS = {
    (MasterState.RECOVERING, MasterState.SCHEDULING): "Every worker has said what it has done",
    (MasterState.RECOVERING, MasterState.SUSPENDED): "The user sets `spec.suspend`",
    (MasterState.SCHEDULING, MasterState.SUSPENDED): "The user sets `spec.suspend`",
    (MasterState.SUSPENDED, MasterState.RECOVERING): "The user clears `spec.suspend`",
}
