/* The `values` that a reducer or a combiner is given: see ../portable/stream.py. */
#include "native.h"

typedef struct {
    PyObject_HEAD
    PyObject *owner; /* Borrowed: the owner expires this object before it moves on or goes. */
    NextValue next;
    bool begun, ended, reading;
} Values;

/* What iter(values) gives, which unlike `values` may be handed to iter() again. */
typedef struct {
    PyObject_HEAD
    Values *values;
} Iterator;

PyObject *values_open(PyObject *owner, NextValue next) {
    Values *self = PyObject_New(Values, &ValuesType);
    if (!self) return NULL;
    self->owner = owner;
    self->next = next;
    self->begun = self->ended = self->reading = false;
    return (PyObject *)self;
}

void values_expire(PyObject **values) {
    if (*values) ((Values *)*values)->owner = NULL;
    Py_CLEAR(*values);
}

static PyObject *values_next(Values *self) {
    if (self->ended) return NULL;
    if (!self->owner) return PyObject_CallNoArgs(python.stale_values);
    if (self->reading) return PyErr_Format(PyExc_ValueError, "two threads are reading `values`");
    PyObject *owner = Py_NewRef(self->owner);
    self->reading = true;
    PyObject *value = self->next(owner);
    self->reading = false;
    self->ended = !value && !PyErr_Occurred();
    Py_DECREF(owner);
    return value;
}

static PyObject *values_iter(Values *self) {
    if (self->begun || self->ended) return PyObject_CallNoArgs(python.read_twice);
    self->begun = true;
    Iterator *iterator = PyObject_New(Iterator, &IteratorType);
    if (iterator) iterator->values = (Values *)Py_NewRef(self);
    return (PyObject *)iterator;
}

static PyObject *values_repr(PyObject *Py_UNUSED(self)) {
    return PyUnicode_FromString("<a stream: use list(values)>");
}

static PyObject *iterator_next(Iterator *self) { return values_next(self->values); }

static void iterator_dealloc(Iterator *self) {
    Py_DECREF(self->values);
    PyObject_Free(self);
}

PyTypeObject ValuesType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mapreduce.shuffle.Values",
    .tp_basicsize = sizeof(Values),
    .tp_repr = values_repr,
    .tp_iter = (getiterfunc)values_iter,
    .tp_iternext = (iternextfunc)values_next,
};

PyTypeObject IteratorType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mapreduce.shuffle.ValuesIterator",
    .tp_basicsize = sizeof(Iterator),
    .tp_dealloc = (destructor)iterator_dealloc,
    .tp_repr = values_repr,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)iterator_next,
};
