/* The heaviest groups of a merge: see ../portable/heaviest.py. */
#include "native.h"

void heaviest_add(Heaviest *self, HeavyGroup group) {
    size_t at = HEAVIEST_COUNT - 1;
    Py_XDECREF(self->groups[at].key);
    for (; at && group_weight(self->groups[at - 1]) < group_weight(group); at--)
        self->groups[at] = self->groups[at - 1];
    self->groups[at] = group;
}

PyObject *heaviest_list(const Heaviest *self) {
    PyObject *list = PyList_New(0);
    for (size_t at = 0; list && at < HEAVIEST_COUNT && self->groups[at].key; at++) {
        HeavyGroup group = self->groups[at];
        PyObject *item = Py_BuildValue("Onn", group.key, group.values, group.bytes);
        if (!item || PyList_Append(list, item) < 0) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

void heaviest_free(Heaviest *self) {
    for (size_t at = 0; at < HEAVIEST_COUNT; at++) Py_CLEAR(self->groups[at].key);
}
