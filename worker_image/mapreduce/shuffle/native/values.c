/* Values as bytes, as ../value_codec.py defines them. */
#include "native.h"

int put_float_value(Bytes *out, double number) {
    return bytes_put_byte(out, VALUE_FLOAT) < 0 ? -1 : bytes_put(out, &number, sizeof number);
}

static inline int put_tag_and_size(Bytes *out, uint8_t tag, size_t size) {
    return bytes_put_byte(out, tag) < 0 ? -1 : bytes_put_varint(out, size);
}

int put_sized_value(Bytes *out, uint8_t tag, const void *data, size_t size) {
    return put_tag_and_size(out, tag, size) < 0 ? -1 : bytes_put(out, data, size);
}

/* Encoding a rare type runs Python, and so other threads, which may change the container. */
static int put_item(Bytes *out, PyObject *item, int depth) {
    Py_INCREF(item);
    int status = put_value(out, item, depth + 1);
    Py_DECREF(item);
    return status;
}

static int changed_size(void) {
    PyErr_SetString(PyExc_RuntimeError, "a value changed size while it was being yielded");
    return -1;
}

static int put_sequence(Bytes *out, uint8_t tag, PyObject *sequence, int depth) {
    Py_ssize_t size = Py_SIZE(sequence);
    if (put_tag_and_size(out, tag, (size_t)size) < 0) return -1;
    for (Py_ssize_t i = 0; i < size; i++) {
        if (Py_SIZE(sequence) != size) return changed_size();
        if (put_item(out, PySequence_Fast_ITEMS(sequence)[i], depth) < 0) return -1;
    }
    return 0;
}

static int put_dict(Bytes *out, PyObject *dict, int depth) {
    Py_ssize_t left = PyDict_GET_SIZE(dict);
    if (put_tag_and_size(out, VALUE_DICT, (size_t)left) < 0) return -1;
    PyObject *name, *item;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &name, &item); left--) {
        Py_INCREF(item);
        bool failed = put_item(out, name, depth) < 0 || put_value(out, item, depth + 1) < 0;
        Py_DECREF(item);
        if (failed) return -1;
    }
    return left ? changed_size() : 0;
}

int put_value(Bytes *out, PyObject *value, int depth) {
    int64_t number;
    if (PyLong_CheckExact(value) && as_int64(value, &number)) return put_int_value(out, number);
    if (PyUnicode_CheckExact(value)) return put_sized_text(out, value);
    if (PyFloat_CheckExact(value)) return put_float_value(out, PyFloat_AS_DOUBLE(value));
    if (PyBytes_CheckExact(value))
        return put_sized_value(out, VALUE_BYTES, PyBytes_AS_STRING(value), (size_t)Py_SIZE(value));
    if (value == Py_None) return bytes_put_byte(out, VALUE_NONE);
    if (PyBool_Check(value))
        return bytes_put_byte(out, value == Py_True ? VALUE_TRUE : VALUE_FALSE);
    if (depth < MAX_DEPTH) {
        if (PyTuple_CheckExact(value)) return put_sequence(out, VALUE_TUPLE, value, depth);
        if (PyList_CheckExact(value)) return put_sequence(out, VALUE_LIST, value, depth);
        if (PyDict_CheckExact(value)) return put_dict(out, value, depth);
    }
    if ((PyObject *)Py_TYPE(value) == python.date) return put_date_value(out, value);
    if ((PyObject *)Py_TYPE(value) == python.datetime && is_naive_or_utc(value))
        return put_datetime_value(out, value);
    return put_from_python(out, python.encode_value, value, depth);
}

static PyObject *read_sequence(Source *source, uint8_t tag, Py_ssize_t size) {
    PyObject *sequence = tag == VALUE_LIST ? PyList_New(size) : PyTuple_New(size);
    for (Py_ssize_t i = 0; sequence && i < size; i++)
        if (!(PySequence_Fast_ITEMS(sequence)[i] = read_value(source))) Py_CLEAR(sequence);
    return sequence;
}

/* Rows repeat their fields' names, so the last short ones are kept, with their hashes. */
static PyObject *read_name(Source *source) {
    static PyObject *recent[256];
    const uint8_t *at = source->at;
    if (source->end - at < 130 || at[0] != VALUE_STRING || !at[1] || at[1] >= 128)
        return read_value(source);
    size_t size = at[1];
    PyObject **cell = &recent[(size * 31 + at[2] * 7u + at[size + 1] + at[2 + size / 2]) % 256];
    if (*cell && (size_t)PyUnicode_GET_LENGTH(*cell) == size &&
        !memcmp(PyUnicode_DATA(*cell), at + 2, size)) {
        source->at += 2 + size;
        return Py_NewRef(*cell);
    }
    PyObject *name = read_value(source);
    if (name && PyUnicode_IS_ASCII(name)) Py_XSETREF(*cell, Py_NewRef(name));
    return name;
}

static PyObject *read_dict(Source *source, uint64_t size) {
    PyObject *dict = PyDict_New();
    while (dict && size--) {
        PyObject *name = read_name(source), *item = name ? read_value(source) : NULL;
        if (!item || PyDict_SetItem(dict, name, item) < 0) Py_CLEAR(dict);
        Py_XDECREF(name);
        Py_XDECREF(item);
    }
    return dict;
}

static PyObject *read_sized(Source *source, uint8_t tag, uint64_t size) {
    const char *data = (const char *)source_take(source, size);
    if (!data) return NULL;
    if (tag == VALUE_STRING) return PyUnicode_DecodeUTF8(data, (Py_ssize_t)size, "surrogatepass");
    PyObject *value = PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
    if (value && tag == VALUE_PICKLE) Py_SETREF(value, PyObject_CallOneArg(python.unpickle, value));
    return value;
}

PyObject *read_value(Source *source) {
    const uint8_t *at = source_take(source, 1);
    if (!at) return NULL;
    uint8_t tag = *at;
    if (tag >= VALUE_SMALL_INT) return PyLong_FromLong(tag - VALUE_SMALL_INT);
    switch (tag) {
    case VALUE_NONE: Py_RETURN_NONE;
    case VALUE_FALSE: Py_RETURN_FALSE;
    case VALUE_TRUE: Py_RETURN_TRUE;
    case VALUE_DATE: return read_date_value(source);
    case VALUE_DATETIME: return read_datetime_value(source);
    case VALUE_FLOAT: {
        double number;
        if (!(at = source_take(source, sizeof number))) return NULL;
        memcpy(&number, at, sizeof number);
        return PyFloat_FromDouble(number);
    }
    }
    uint64_t number;
    if (source_varint(source, &number) < 0) return NULL;
    switch (tag) {
    case VALUE_INT: return PyLong_FromLongLong((int64_t)(number >> 1 ^ -(number & 1)));
    case VALUE_TUPLE:
    case VALUE_LIST: return read_sequence(source, tag, (Py_ssize_t)number);
    case VALUE_DICT: return read_dict(source, number);
    default: return read_sized(source, tag, number);
    }
}

PyObject *decode_key(const uint8_t *sort_key, size_t size, const uint8_t *stored,
                     size_t stored_size) {
    if (!stored_size) return decode_plain(sort_key, size);
    Source source = memory_source(stored, stored_size);
    return read_value(&source);
}
