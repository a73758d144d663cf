/* Calling a mapper or reducer, and gathering what it yields: see ../portable/blocks.py. */
#include "native.h"

#include <structmember.h>

typedef struct {
    PyObject_HEAD
    PyObject *function; /* NULL for a builtin, which is `fold` or else the identity. */
    Fold fold;
    PyObject *keys, *values;
    PyObject *results;      /* What remains of the current call's pairs. */
    PyObject *identity_key; /* For the identity, `results` are this key's values. */
    Py_ssize_t block_bytes, pairs;
    int64_t calls;
    Bytes origins;
} Blocks;

static int next_call(Blocks *self, PyObject **key, PyObject **value) {
    self->calls++;
    return self->values ? next_record(self->keys, self->values, key, value)
                        : next_pair(self->keys, key, value);
}

static int begin_call(Blocks *self, PyObject *key, PyObject *value) {
    if (!self->function) {
        Py_XSETREF(self->identity_key, Py_NewRef(key));
        self->results = Py_IS_TYPE(value, &ValuesType) ? Py_NewRef(value) : PyObject_GetIter(value);
        return self->results ? 0 : -1;
    }
    PyObject *result = PyObject_Vectorcall(self->function, (PyObject *[]){key, value}, 2, NULL);
    if (!result) return -1;
    int status = result == Py_None || (self->results = iterate_result(result)) ? 0 : -1;
    Py_DECREF(result);
    return status;
}

static int next_of_call(Blocks *self, PyObject **key, PyObject **value) {
    if (self->function) return next_pair(self->results, key, value);
    if (!(*value = PyIter_Next(self->results))) return PyErr_Occurred() ? -1 : 0;
    *key = Py_NewRef(self->identity_key);
    return 1;
}

static int next_folded(Blocks *self, PyObject **key, PyObject **value) {
    int status = next_call(self, key, value);
    if (status <= 0) return status;
    if (!PyIter_Check(*value)) Py_SETREF(*value, PyObject_GetIter(*value));
    if (*value) Py_SETREF(*value, fold_values(self->fold, *value));
    if (*value) return 1;
    Py_DECREF(*key);
    return -1;
}

static int next_result(Blocks *self, PyObject **key, PyObject **value) {
    if (self->fold) return next_folded(self, key, value);
    for (;;) {
        int status = self->results ? next_of_call(self, key, value) : 0;
        if (status) return status;
        Py_CLEAR(self->results);
        if ((status = next_call(self, key, value)) <= 0) return status;
        status = begin_call(self, *key, *value);
        Py_DECREF(*key);
        Py_DECREF(*value);
        if (status < 0) return -1;
    }
}

static int append_captured(PyObject *list, PyObject *object, size_t *weight) {
    PyObject *captured = capture(object, 0, weight);
    int status = captured ? PyList_Append(list, captured) : -1;
    Py_XDECREF(captured);
    return status;
}

static int fill(Blocks *self, PyObject *keys, PyObject *values) {
    PyObject *key, *value;
    self->origins.size = 0;
    for (size_t weight = 0; weight < (size_t)self->block_bytes; self->pairs++) {
        int status = next_result(self, &key, &value);
        if (status <= 0) return status;
        turn_to(WRITING);
        Py_SETREF(key, check_key(key, 0));
        int64_t origin = self->calls - 1;
        bool failed = !key || bytes_put(&self->origins, &origin, sizeof origin) < 0 ||
                      append_captured(keys, key, &weight) < 0 ||
                      append_captured(values, value, &weight) < 0;
        Py_XDECREF(key);
        Py_DECREF(value);
        turn_to(IN_FUNCTION);
        if (failed) return -1;
    }
    return 0;
}

/* A StopIteration from user code must not pass for the end of the blocks. */
static void disguise_stop_iteration(void) {
    if (!PyErr_ExceptionMatches(PyExc_StopIteration)) return;
    PyObject *type, *cause, *traceback;
    PyErr_Fetch(&type, &cause, &traceback);
    PyErr_NormalizeException(&type, &cause, &traceback);
    if (traceback) PyException_SetTraceback(cause, traceback);
    Py_DECREF(type);
    PyObject *error = PyObject_CallFunction(PyExc_RuntimeError, "s", "raised StopIteration");
    if (error) {
        PyException_SetCause(error, cause);
        PyErr_Restore(Py_NewRef(PyExc_RuntimeError), error, traceback);
    } else {
        Py_DECREF(cause);
        Py_XDECREF(traceback);
    }
}

static PyObject *blocks_next(Blocks *self) {
    PyObject *keys = PyList_New(0), *values = PyList_New(0), *block = NULL;
    if (!keys || !values || fill(self, keys, values) < 0)
        disguise_stop_iteration();
    else if (PyList_GET_SIZE(keys))
        block = PyTuple_Pack(2, keys, values);
    Py_XDECREF(keys);
    Py_XDECREF(values);
    return block;
}

static int configure(Blocks *self, PyObject *args) {
    PyObject *function, *keys, *values;
    if (!PyArg_ParseTuple(args, "OOOn", &function, &keys, &values, &self->block_bytes)) return -1;
    if (!PyUnicode_Check(function))
        self->function = Py_NewRef(function);
    else if (PyUnicode_CompareWithASCIIString(function, "identity") &&
             parse_fold(function, &self->fold) < 0)
        return -1;
    if (!(self->keys = PyObject_GetIter(keys))) return -1;
    return values == Py_None || (self->values = PyObject_GetIter(values)) ? 0 : -1;
}

static PyObject *blocks_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = type->tp_alloc(type, 0);
    if (self && configure((Blocks *)self, args) < 0) Py_CLEAR(self);
    return self;
}

static int blocks_traverse(Blocks *self, visitproc visit, void *arg) {
    Py_VISIT(self->function);
    Py_VISIT(self->keys);
    Py_VISIT(self->values);
    Py_VISIT(self->results);
    Py_VISIT(self->identity_key);
    return 0;
}

static void blocks_dealloc(Blocks *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->results);
    Py_XDECREF(self->identity_key);
    Py_XDECREF(self->function);
    Py_XDECREF(self->keys);
    Py_XDECREF(self->values);
    bytes_free(&self->origins);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *origins(Blocks *self, PyObject *Py_UNUSED(args)) {
    return PyBytes_FromStringAndSize((char *)self->origins.data, (Py_ssize_t)self->origins.size);
}

static PyMethodDef methods[] = {
    {"origins", (PyCFunction)origins, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"pairs", T_PYSSIZET, offsetof(Blocks, pairs), READONLY, NULL},
    {0},
};

PyTypeObject BlocksType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mapreduce.shuffle._native.Blocks",
    .tp_basicsize = sizeof(Blocks),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = blocks_new,
    .tp_dealloc = (destructor)blocks_dealloc,
    .tp_traverse = (traverseproc)blocks_traverse,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)blocks_next,
    .tp_methods = methods,
    .tp_members = members,
};
