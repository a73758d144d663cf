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

static int is_ascii(const char *data, Py_ssize_t size) {
    uint64_t bits = 0, word;
    for (; size >= 8; data += 8, size -= 8) {
        memcpy(&word, data, sizeof word);
        bits |= word;
    }
    while (size--)
        bits |= (uint8_t)*data++;
    return !(bits & UINT64_C(0x8080808080808080));
}

static PyObject *ascii_text(const char *line, Py_ssize_t length) {
    PyObject *text = PyUnicode_New(length, 127);
    if (text)
        memcpy(PyUnicode_1BYTE_DATA(text), line, (size_t)length);
    return text;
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
    int ascii = is_ascii(data, size);
    for (Lines lines = lines_of(data, size); (line = next_line(&lines, &length));)
        if (append(offsets, PyLong_FromLongLong(offset + (line - data))) < 0 ||
            append(texts, ascii ? ascii_text(line, length)
                                : PyUnicode_DecodeUTF8(line, length, NULL)) < 0)
            goto done;
    result = PyTuple_Pack(2, offsets, texts);
done:
    Py_XDECREF(offsets);
    Py_XDECREF(texts);
    return result;
}

static int make_room(PyObject *offsets, PyObject *bounds, Py_ssize_t lines) {
    if (PyByteArray_Resize(offsets, lines * (Py_ssize_t)sizeof(int64_t)) < 0)
        return -1;
    return PyByteArray_Resize(bounds, (lines + 1) * (Py_ssize_t)sizeof(int32_t));
}

static PyObject *pack_lines(PyObject *module, PyObject *arguments) {
    const char *data, *line;
    Py_ssize_t size, length, count = 0, total = 0;
    long long offset;
    if (!PyArg_ParseTuple(arguments, "y#L", &data, &size, &offset))
        return NULL;
    if (size > INT32_MAX)
        return PyErr_Format(PyExc_OverflowError, "%zd bytes do not fit an Arrow string", size);

    Py_ssize_t room = size / 64 + 1;
    PyObject *result = NULL, *characters = PyBytes_FromStringAndSize(NULL, size);
    PyObject *offsets = PyByteArray_FromStringAndSize(NULL, 0);
    PyObject *bounds = PyByteArray_FromStringAndSize(NULL, 0);
    if (!characters || !offsets || !bounds || make_room(offsets, bounds, room) < 0)
        goto done;
    *(int32_t *)PyByteArray_AS_STRING(bounds) = 0;
    for (Lines lines = lines_of(data, size); (line = next_line(&lines, &length)); count++) {
        if (count == room && make_room(offsets, bounds, room *= 2) < 0)
            goto done;
        memcpy(PyBytes_AS_STRING(characters) + total, line, (size_t)length);
        total += length;
        ((int64_t *)PyByteArray_AS_STRING(offsets))[count] = offset + (line - data);
        ((int32_t *)PyByteArray_AS_STRING(bounds))[count + 1] = (int32_t)total;
    }
    if (make_room(offsets, bounds, count) == 0 && _PyBytes_Resize(&characters, total) == 0)
        result = PyTuple_Pack(3, offsets, bounds, characters);
done:
    Py_XDECREF(offsets);
    Py_XDECREF(bounds);
    Py_XDECREF(characters);
    return result;
}

static PyObject *count_byte(PyObject *module, PyObject *arguments) {
    const char *data;
    char byte;
    Py_ssize_t size, count = 0;
    if (!PyArg_ParseTuple(arguments, "y#c", &data, &size, &byte))
        return NULL;
    /* Compilers use vector instructions for a loop of fixed length with a one-byte sum. */
    for (; size >= 128; data += 128, size -= 128) {
        uint8_t found = 0;
        for (int i = 0; i < 128; i++)
            found += data[i] == byte;
        count += found;
    }
    while (size--)
        count += *data++ == byte;
    return PyLong_FromSsize_t(count);
}

static PyMethodDef functions[] = {
    {"count_byte", count_byte, METH_VARARGS, NULL},
    {"split_lines", split_lines, METH_VARARGS, NULL},
    {"pack_lines", pack_lines, METH_VARARGS, NULL},
    {NULL},
};
static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
