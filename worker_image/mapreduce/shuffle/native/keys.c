/* Sort keys, as ../sort_keys.py defines them. */
#include "native.h"

#define SIGN (UINT64_C(1) << 63)
#define EXACT_INTS (UINT64_C(1) << 53)
enum { IS_FLOAT = 1, ABOVE_FLOAT };

static int put_float(Bytes *out, double number, uint8_t relation) {
    uint64_t bits = UINT64_MAX;
    if (number == number) {
        number += 0.0;
        memcpy(&bits, &number, sizeof bits);
        bits ^= bits & SIGN ? UINT64_MAX : SIGN;
    }
    uint8_t encoded[10] = {KEY_NUMBER, [9] = relation};
    bits = __builtin_bswap64(bits);
    memcpy(encoded + 1, &bits, sizeof bits);
    return bytes_put(out, encoded, sizeof encoded);
}

/* An int with more bits than a float holds. */
static int put_wide_int(Bytes *out, uint64_t magnitude, bool negative) {
    uint64_t spacing = UINT64_C(1) << (11 - __builtin_clzll(magnitude));
    double inward = (double)(magnitude & ~(spacing - 1));
    if (!(magnitude & (spacing - 1))) return put_float(out, negative ? -inward : inward, IS_FLOAT);
    if (put_float(out, negative ? -inward - (double)spacing : inward, ABOVE_FLOAT) < 0) return -1;

    uint8_t digits[20], *first = digits + sizeof digits, *end = first;
    for (; magnitude; magnitude /= 10) *--first = (uint8_t)('0' + magnitude % 10);
    uint64_t exponent = (uint64_t)(end - first - 1);
    while (end[-1] == '0') end--;
    size_t start = out->size;
    if (bytes_put_big_endian(out, SIGN + exponent, 8) < 0 ||
        bytes_put(out, first, (size_t)(end - first)) < 0 || bytes_put_byte(out, KEY_END) < 0)
        return -1;
    if (negative) bytes_invert_from(out, start);
    return 0;
}

static int put_int(Bytes *out, PyObject *item, bool *plain) {
    int overflow;
    int64_t number = PyLong_AsLongLongAndOverflow(item, &overflow);
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    if (!overflow && magnitude <= EXACT_INTS) return put_float(out, (double)number, IS_FLOAT);
    *plain = false;
    if (!overflow) return put_wide_int(out, magnitude, number < 0);
    magnitude = PyLong_AsUnsignedLongLong(item);
    if (!PyErr_Occurred()) return put_wide_int(out, magnitude, false);
    PyErr_Clear();
    return put_from_python(out, python.encode_item, item, 0);
}

static int put_item(Bytes *out, PyObject *item, bool *plain) {
    if (PyUnicode_CheckExact(item))
        return bytes_put_byte(out, KEY_STRING) < 0 ? -1 : put_escaped_text(out, item);
    if (PyLong_CheckExact(item)) return put_int(out, item, plain);
    if (PyBytes_CheckExact(item)) {
        if (bytes_put_byte(out, KEY_BYTES) < 0) return -1;
        return put_escaped(out, (uint8_t *)PyBytes_AS_STRING(item), (size_t)Py_SIZE(item));
    }
    if (item == Py_None) return bytes_put_byte(out, KEY_NONE);
    if (PyTuple_CheckExact(item)) {
        if (bytes_put_byte(out, KEY_TUPLE) < 0) return -1;
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(item); i++)
            if (put_item(out, PyTuple_GET_ITEM(item, i), plain) < 0) return -1;
        return bytes_put_byte(out, KEY_END);
    }
    *plain = false;
    if (PyFloat_CheckExact(item)) return put_float(out, PyFloat_AS_DOUBLE(item), IS_FLOAT);
    if (PyBool_Check(item)) return put_float(out, item == Py_True, IS_FLOAT);
    if ((PyObject *)Py_TYPE(item) == python.datetime) return put_datetime_key(out, item);
    if ((PyObject *)Py_TYPE(item) == python.date) return put_date_key(out, item);
    return put_from_python(out, python.encode_item, item, 0);
}

static inline int put_directed(Bytes *out, PyObject *item, Py_ssize_t index, const Order *order,
                               bool *plain) {
    size_t start = out->size;
    if (put_item(out, item, plain) < 0) return -1;
    if (index < 64 && order->descending >> index & 1) bytes_invert_from(out, start);
    return 0;
}

int put_sort_key(Bytes *out, PyObject *key, const Order *order, KeyFacts *facts) {
    size_t start = out->size;
    bool is_tuple = PyTuple_CheckExact(key);
    if (order->group_by && (!is_tuple || PyTuple_GET_SIZE(key) < order->group_by)) {
        Py_XDECREF(PyObject_CallMethod(order->object, "encode", "(O)", key)); /* It refuses. */
        return -1;
    }
    facts->plain = true;
    if (is_tuple) {
        if (bytes_put_byte(out, KEY_TUPLE) < 0) return -1;
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); i++) {
            if (put_directed(out, PyTuple_GET_ITEM(key, i), i, order, &facts->plain) < 0) return -1;
            if (i + 1 == order->group_by) facts->group_size = out->size - start;
        }
        if (bytes_put_byte(out, KEY_END) < 0) return -1;
    } else if (put_directed(out, key, 0, order, &facts->plain) < 0) {
        return -1;
    }
    if (!order->group_by) facts->group_size = out->size - start;
    return 0;
}

static PyObject *make_string(uint8_t tag, const uint8_t *data, size_t size) {
    if (tag == KEY_BYTES) return PyBytes_FromStringAndSize((const char *)data, (Py_ssize_t)size);
    return PyUnicode_DecodeUTF8((const char *)data, (Py_ssize_t)size, "surrogatepass");
}

/* `mask` is 0xFF within an item that is inverted, and otherwise 0. */
static PyObject *decode_string(Source *key, uint8_t tag, uint8_t mask) {
    const uint8_t *at = key->at, *end = memchr(at, KEY_END ^ mask, (size_t)(key->end - at));
    if (!end) return PyErr_Format(PyExc_OSError, "an intermediate file holds a broken key");
    size_t size = (size_t)(end - at);
    key->at = end + 1;
    if (!mask && !memchr(at, 1, size)) return make_string(tag, at, size);

    uint8_t *raw = PyMem_Malloc(size + 1), *out = raw;
    if (!raw) return PyErr_NoMemory();
    while (at < end) {
        uint8_t byte = *at++ ^ mask;
        *out++ = byte == 1 ? (uint8_t)((*at++ ^ mask) - 1) : byte;
    }
    PyObject *string = make_string(tag, raw, (size_t)(out - raw));
    PyMem_Free(raw);
    return string;
}

static PyObject *decode_int(Source *key, uint8_t mask) {
    const uint8_t *at = source_take(key, 9);
    if (!at) return NULL;
    uint64_t bits = __builtin_bswap64(load_word(at)) ^ (mask ? UINT64_MAX : 0);
    bits ^= bits & SIGN ? SIGN : UINT64_MAX;
    double number;
    memcpy(&number, &bits, sizeof number);
    return PyLong_FromLongLong((long long)number);
}

static PyObject *decode_item(Source *key);

static PyObject *decode_tuple(Source *key, uint8_t mask) {
    PyObject *items = PyList_New(0);
    /* A group key simply stops, with no end mark. */
    while (items && key->at < key->end && *key->at != (KEY_END ^ mask)) {
        PyObject *item = decode_item(key);
        if (!item || PyList_Append(items, item) < 0) Py_CLEAR(items);
        Py_XDECREF(item);
    }
    if (key->at < key->end) key->at++;
    if (items) Py_SETREF(items, PyList_AsTuple(items));
    return items;
}

static PyObject *decode_item(Source *key) {
    uint8_t mask = *key->at >= 128 ? 0xFF : 0, tag = *key->at++ ^ mask;
    if (tag == KEY_STRING || tag == KEY_BYTES) return decode_string(key, tag, mask);
    if (tag == KEY_NUMBER) return decode_int(key, mask);
    if (tag == KEY_TUPLE) return decode_tuple(key, mask);
    Py_RETURN_NONE;
}

PyObject *decode_plain(const uint8_t *sort_key, size_t size) {
    Source key = memory_source(sort_key, size);
    return decode_item(&key);
}
