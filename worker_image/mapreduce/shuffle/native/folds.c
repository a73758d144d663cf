/* The builtins sum, min and max: the common cases of ../folds.py. */
#include "native.h"

static const char *const NAMES[] = {[FOLD_SUM] = "sum", [FOLD_MIN] = "min", [FOLD_MAX] = "max"};

int parse_fold(PyObject *name, Fold *fold) {
    for (*fold = FOLD_SUM; *fold <= FOLD_MAX; ++*fold)
        if (PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, NAMES[*fold]))
            return 0;
    PyErr_SetObject(PyExc_KeyError, name);
    return -1;
}

static inline bool is_ordinary_number(PyObject *value) {
    return PyLong_CheckExact(value) ||
           (PyFloat_CheckExact(value) && !isnan(PyFloat_AS_DOUBLE(value)));
}

static PyObject *fold_one(Fold fold, PyObject *result, PyObject *value) {
    bool numbers = is_ordinary_number(result) && is_ordinary_number(value);
    if (fold == FOLD_SUM) {
        PyObject *total = numbers ? PyNumber_Add(result, value) : NULL;
        if (total) return total;
        PyErr_Clear();
    } else if (numbers || (PyUnicode_CheckExact(result) && PyUnicode_CheckExact(value))) {
        int better = PyObject_RichCompareBool(value, result, fold == FOLD_MIN ? Py_LT : Py_GT);
        return better < 0 ? NULL : Py_NewRef(better ? value : result);
    }
    PyObject *function = PyDict_GetItemString(python.folds, NAMES[fold]);
    return function ? PyObject_CallFunctionObjArgs(function, result, value, NULL)
                    : PyErr_NoMemory();
}

PyObject *fold_values(Fold fold, PyObject *iterator) {
    PyObject *result = fold == FOLD_SUM ? PyLong_FromLong(0) : PyIter_Next(iterator), *value;
    while (result && (value = PyIter_Next(iterator))) {
        Py_SETREF(result, fold_one(fold, result, value));
        Py_DECREF(value);
    }
    if (PyErr_Occurred()) Py_CLEAR(result);
    return result;
}
