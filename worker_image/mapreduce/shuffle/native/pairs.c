/* Taking pairs from user code: the common cases of mapreduce/values.py. */
#include "native.h"

#define OBJECT_WEIGHT 32

/* Of an immutable type that holds no other objects, and not of a subclass. */
static inline bool is_scalar(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    return PyUnicode_CheckExact(object) || PyLong_CheckExact(object) ||
           PyBytes_CheckExact(object) || PyFloat_CheckExact(object) || object == Py_None ||
           PyBool_Check(object) || type == python.datetime || type == python.date ||
           type == python.decimal;
}

static bool is_flat_tuple(PyObject *object) {
    if (!PyTuple_CheckExact(object)) return false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(object); i++)
        if (!is_scalar(PyTuple_GET_ITEM(object, i))) return false;
    return true;
}

PyObject *is_list_of_scalars(PyObject *Py_UNUSED(module), PyObject *items) {
    if (!PyList_CheckExact(items)) Py_RETURN_FALSE;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(items); i++)
        if (!is_scalar(PyList_GET_ITEM(items, i))) Py_RETURN_FALSE;
    Py_RETURN_TRUE;
}

/* A new list of a tuple's or list's items, which nothing else can change while it is walked. */
static PyObject *own_items(PyObject *sequence) { return PySequence_List(sequence); }

PyObject *check_key(PyObject *key, int depth) {
    if (is_scalar(key) || (depth < MAX_DEPTH && is_flat_tuple(key))) return Py_NewRef(key);
    if (depth >= MAX_DEPTH || !(PyTuple_CheckExact(key) || PyList_CheckExact(key)))
        return PyObject_CallFunction(python.check_key, "Oi", key, depth);
    PyObject *items = own_items(key);
    for (Py_ssize_t i = 0; items && i < PyList_GET_SIZE(items); i++) {
        PyObject *item = check_key(PyList_GET_ITEM(items, i), depth + 1);
        if (!item || PyList_SetItem(items, i, item) < 0) Py_CLEAR(items);
    }
    if (items) Py_SETREF(items, PyList_AsTuple(items));
    return items;
}

static int add_weight(PyObject *value, int depth, size_t *weight) {
    int overflow = 0;
    if (PyUnicode_CheckExact(value))
        *weight += (size_t)PyUnicode_GET_LENGTH(value);
    else if (PyBytes_CheckExact(value))
        *weight += (size_t)PyBytes_GET_SIZE(value);
    else if (PyLong_CheckExact(value))
        PyLong_AsLongLongAndOverflow(value, &overflow);

    if (depth < MAX_DEPTH && (PyTuple_CheckExact(value) || PyList_CheckExact(value))) {
        for (Py_ssize_t i = 0; i < Py_SIZE(value); i++)
            if (add_weight(PySequence_Fast_ITEMS(value)[i], depth + 1, weight) < 0) return -1;
    } else if (depth < MAX_DEPTH && PyDict_CheckExact(value)) {
        PyObject *name, *item;
        for (Py_ssize_t at = 0; PyDict_Next(value, &at, &name, &item);)
            if (add_weight(name, depth + 1, weight) < 0 || add_weight(item, depth + 1, weight) < 0)
                return -1;
    } else if (overflow || !is_scalar(value)) {
        PyObject *weighed = PyObject_CallOneArg(python.weigh, value);
        if (!weighed) return -1;
        *weight += PyLong_AsSize_t(weighed);
        Py_DECREF(weighed);
        return 0;
    }
    *weight += OBJECT_WEIGHT;
    return 0;
}

PyObject *weigh(PyObject *Py_UNUSED(module), PyObject *value) {
    size_t weight = 0;
    return add_weight(value, 0, &weight) < 0 ? NULL : PyLong_FromSize_t(weight);
}

static PyObject *capture_in_python(PyObject *value, int depth, size_t *weight) {
    PyObject *captured = PyObject_CallFunction(python.capture, "Oi", value, depth);
    if (captured && add_weight(captured, 0, weight) < 0) Py_CLEAR(captured);
    return captured;
}

static PyObject *capture_sequence(PyObject *sequence, int depth, size_t *weight) {
    PyObject *items = own_items(sequence);
    for (Py_ssize_t i = 0; items && i < PyList_GET_SIZE(items); i++) {
        PyObject *item = capture(PyList_GET_ITEM(items, i), depth + 1, weight);
        if (!item || PyList_SetItem(items, i, item) < 0) Py_CLEAR(items);
    }
    if (items && PyTuple_CheckExact(sequence)) Py_SETREF(items, PyList_AsTuple(items));
    return items;
}

static bool has_scalar_names(PyObject *dict) {
    PyObject *name;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &name, NULL);)
        if (!is_scalar(name)) return false;
    return true;
}

static PyObject *capture_dict(PyObject *dict, int depth, size_t *weight) {
    PyObject *copy = PyDict_Copy(dict), *name, *item;
    for (Py_ssize_t at = 0; copy && PyDict_Next(copy, &at, &name, &item);) {
        PyObject *same_name = capture(name, depth + 1, weight);
        PyObject *captured = same_name ? capture(item, depth + 1, weight) : NULL;
        if (!captured || (captured != item && PyDict_SetItem(copy, name, captured) < 0))
            Py_CLEAR(copy);
        Py_XDECREF(same_name);
        Py_XDECREF(captured);
    }
    return copy;
}

PyObject *capture(PyObject *value, int depth, size_t *weight) {
    int overflow = 0;
    if (PyUnicode_CheckExact(value))
        *weight += (size_t)PyUnicode_GET_LENGTH(value);
    else if (PyBytes_CheckExact(value))
        *weight += (size_t)PyBytes_GET_SIZE(value);
    else if (PyLong_CheckExact(value))
        PyLong_AsLongLongAndOverflow(value, &overflow);

    PyObject *captured;
    if (is_scalar(value) && !overflow)
        captured = Py_NewRef(value);
    else if (depth < MAX_DEPTH && (PyTuple_CheckExact(value) || PyList_CheckExact(value)))
        captured = capture_sequence(value, depth, weight);
    else if (depth < MAX_DEPTH && PyDict_CheckExact(value) && has_scalar_names(value))
        captured = capture_dict(value, depth, weight);
    else
        return capture_in_python(value, depth, weight);
    *weight += OBJECT_WEIGHT;
    return captured;
}
