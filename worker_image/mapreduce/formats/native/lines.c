/* Splits a chunk into lines in one pass. str.split looks at every character in turn, which for a job
 * such as grep costs as much as the mapper. text_input.py does the same work where this is absent.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *next, *end;
    const char *lf, *cr; /* The first of each at or after the latest line, or `end`. */
} Lines;

static const char *find(const char *from, const char *end, char wanted) {
    const char *found = memchr(from, wanted, (size_t)(end - from));
    return found ? found : end;
}

static Lines lines_of(const char *data, Py_ssize_t size) {
    const char *end = data + size;
    return (Lines){data, end, find(data, end, '\n'), find(data, end, '\r')};
}

/* The next line and its length without its ending, or NULL after the last. */
static const char *next_line(Lines *lines, Py_ssize_t *length) {
    const char *line = lines->next, *end = lines->end;
    if (line == end)
        return NULL;
    if (lines->lf < line)
        lines->lf = find(line, end, '\n');
    if (lines->cr < line)
        lines->cr = find(line, end, '\r');
    const char *stop = lines->cr < lines->lf ? lines->cr : lines->lf;
    int is_crlf = lines->lf < end && lines->lf - stop == 1;
    lines->next = stop == end ? end : stop + 1 + is_crlf;
    *length = stop - line;
    return line;
}

/* Takes over the reference to `item`, which is NULL if making it failed. */
static int append(PyObject *list, PyObject *item) {
    if (!item)
        return -1;
    int result = PyList_Append(list, item);
    Py_DECREF(item);
    return result;
}

static PyObject *split_lines(PyObject *module, PyObject *arguments) {
    const char *data, *line;
    Py_ssize_t size, length;
    long long offset;
    if (!PyArg_ParseTuple(arguments, "y#L", &data, &size, &offset))
        return NULL;

    PyObject *result = NULL, *offsets = PyList_New(0), *texts = PyList_New(0);
    if (!offsets || !texts)
        goto done;
    for (Lines lines = lines_of(data, size); (line = next_line(&lines, &length));)
        if (append(offsets, PyLong_FromLongLong(offset + (line - data))) < 0 ||
            append(texts, PyUnicode_DecodeUTF8(line, length, NULL)) < 0)
            goto done;
    result = PyTuple_Pack(2, offsets, texts);
done:
    Py_XDECREF(offsets);
    Py_XDECREF(texts);
    return result;
}

static PyObject *pack_lines(PyObject *module, PyObject *arguments) {
    const char *data, *line;
    Py_ssize_t size, length, count = 0, total = 0;
    long long offset;
    if (!PyArg_ParseTuple(arguments, "y#L", &data, &size, &offset))
        return NULL;
    if (size > INT32_MAX)
        return PyErr_Format(PyExc_OverflowError, "%zd bytes do not fit an Arrow string", size);
    for (Lines lines = lines_of(data, size); next_line(&lines, &length); count++)
        total += length;

    PyObject *result = NULL;
    PyObject *offsets = PyByteArray_FromStringAndSize(NULL, count * sizeof(int64_t));
    PyObject *bounds = PyByteArray_FromStringAndSize(NULL, (count + 1) * sizeof(int32_t));
    PyObject *characters = PyBytes_FromStringAndSize(NULL, total);
    if (offsets && bounds && characters) {
        int64_t *place = (int64_t *)PyByteArray_AS_STRING(offsets);
        int32_t *bound = (int32_t *)PyByteArray_AS_STRING(bounds);
        *bound = 0;
        for (Lines lines = lines_of(data, size); (line = next_line(&lines, &length)); bound++) {
            *place++ = offset + (line - data);
            memcpy(PyBytes_AS_STRING(characters) + *bound, line, (size_t)length);
            bound[1] = *bound + (int32_t)length;
        }
        result = PyTuple_Pack(3, offsets, bounds, characters);
    }
    Py_XDECREF(offsets);
    Py_XDECREF(bounds);
    Py_XDECREF(characters);
    return result;
}

static PyMethodDef functions[] = {
    {"split_lines", split_lines, METH_VARARGS, NULL},
    {"pack_lines", pack_lines, METH_VARARGS, NULL},
    {NULL},
};
static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
