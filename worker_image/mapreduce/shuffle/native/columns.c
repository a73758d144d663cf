/* Queuing pairs from two columns: lists, or Arrow's buffers as ../columns.py describes them. */
#include "buffer.h"

typedef struct {
    PyObject *list;
    int kind; /* 's'tring, 'b'ytes, 'i'nt64 or 'f'loat64. */
    Py_buffer data, offsets;
    Py_ssize_t length;
    Py_ssize_t width; /* Of each offset, or of each item where there are no offsets. */
} Column;

static int open_column(Column *column, PyObject *object) {
    if (PyList_Check(object)) {
        column->list = object;
        column->length = PyList_GET_SIZE(object);
        return 0;
    }
    if (!PyArg_ParseTuple(object, "Cnny*y*", &column->kind, &column->length, &column->width,
                          &column->data, &column->offsets))
        return -1;
    if (column->offsets.len ? column->offsets.len >= (column->length + 1) * column->width
                            : column->data.len >= column->length * column->width)
        return 0;
    PyErr_SetString(PyExc_ValueError, "an Arrow array is longer than its buffers");
    return -1;
}

static inline const uint8_t *item_at(const Column *column, Py_ssize_t row, size_t *size) {
    int64_t start = row * column->width, end = start + column->width;
    if (column->offsets.len && column->width == 4) {
        int32_t ends[2];
        memcpy(ends, (const char *)column->offsets.buf + start, sizeof ends);
        start = ends[0], end = ends[1];
    } else if (column->offsets.len) {
        int64_t ends[2];
        memcpy(ends, (const char *)column->offsets.buf + start, sizeof ends);
        start = ends[0], end = ends[1];
    }
    if (start < 0 || start > end || end > column->data.len) {
        PyErr_SetString(PyExc_ValueError, "an Arrow array has offsets beyond its data");
        return NULL;
    }
    *size = (size_t)(end - start);
    return *size ? (const uint8_t *)column->data.buf + start : (const uint8_t *)"";
}

static PyObject *object_at(const Column *column, Py_ssize_t row) {
    if (column->list) return Py_XNewRef(PyList_GetItem(column->list, row));
    size_t size;
    const char *item = (const char *)item_at(column, row, &size);
    if (!item) return NULL;
    if (column->kind == 's') return PyUnicode_DecodeUTF8(item, (Py_ssize_t)size, NULL);
    if (column->kind == 'b') return PyBytes_FromStringAndSize(item, (Py_ssize_t)size);
    Number number;
    memcpy(&number, item, sizeof number);
    return column->kind == 'i' ? PyLong_FromLongLong(number.integer)
                               : PyFloat_FromDouble(number.real);
}

static inline bool holds_strings(const Column *column) {
    return column->kind == 's' || column->kind == 'b';
}

static inline int queue_key_at(PairBuffer *self, Queued *pair, const Column *keys, Py_ssize_t row,
                               PyObject **key_to_store) {
    if (!holds_strings(keys) || self->order.group_by) {
        PyObject *key = object_at(keys, row);
        int status = key ? queue_key(self, pair, key, key_to_store) : -1;
        Py_XDECREF(key);
        return status;
    }
    size_t size;
    const uint8_t *key = item_at(keys, row, &size);
    if (!key) return -1;
    return queue_string_key(self, pair, keys->kind == 's' ? KEY_STRING : KEY_BYTES, key, size);
}

static inline int queue_value_at(PairBuffer *self, Queued *pair, const Column *values,
                                 Py_ssize_t row) {
    if (values->list) {
        PyObject *value = object_at(values, row);
        int status = value ? queue_value(self, pair, value) : -1;
        Py_XDECREF(value);
        return status;
    }
    size_t size;
    const uint8_t *value = item_at(values, row, &size);
    if (!value) return -1;
    if (holds_strings(values))
        return put_sized_value(&self->queue_bytes, values->kind == 's' ? VALUE_STRING : VALUE_BYTES,
                               value, size);
    NumberKind kind = values->kind == 'i' ? INT_NUMBER : FLOAT_NUMBER;
    memcpy(&pair->number, value, sizeof pair->number);
    if (!self->fold) return put_number(&self->queue_bytes, kind, pair->number);
    pair->number_kind = kind;
    return 0;
}

static int add_rows(PairBuffer *self, const Column *keys, const Column *values, PyObject *spill) {
    if (keys->length != values->length) {
        PyErr_SetString(PyExc_ValueError, "the columns differ in length");
        return -1;
    }
    for (Py_ssize_t row = 0; row < keys->length; row++) {
        PyObject *key_to_store = NULL;
        Queued *pair = begin_pair(self);
        bool failed = queue_key_at(self, pair, keys, row, &key_to_store) < 0 ||
                      queue_value_at(self, pair, values, row) < 0 ||
                      end_pair(self, pair, key_to_store, spill) < 0;
        Py_XDECREF(key_to_store);
        if (failed) return -1;
    }
    return 0;
}

PyObject *buffer_add_columns(PairBuffer *self, PyObject *args) {
    PyObject *keys, *values, *spill;
    if (!PyArg_ParseTuple(args, "OOO", &keys, &values, &spill)) return NULL;
    Column columns[2] = {0};
    int status = open_column(&columns[0], keys) < 0 || open_column(&columns[1], values) < 0
                     ? -1
                     : add_rows(self, &columns[0], &columns[1], spill);
    for (int i = 0; i < 2; i++) {
        PyBuffer_Release(&columns[i].data);
        PyBuffer_Release(&columns[i].offsets);
    }
    return finish_adding(self, status);
}
