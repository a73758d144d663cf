/* Strings as UTF-8, with lone surrogates passed through, and the escaping that sort keys use. */
#include "native.h"

/* From 1 to 8 bytes that have no padding after them, by loads that overlap. */
static inline uint64_t load_short(const uint8_t *data, size_t size) {
    if (size < 4)
        return data[0] | data[size / 2] << 8 * (size / 2) | data[size - 1] << 8 * (size - 1);
    uint32_t first, last;
    memcpy(&first, data, sizeof first);
    memcpy(&last, data + size - 4, sizeof last);
    return first | (uint64_t)last << 8 * (size - 4);
}

static inline uint8_t *write_escaped(uint8_t *at, uint8_t byte) {
    if (byte < 2) {
        *at++ = 1;
        byte++;
    }
    *at++ = byte;
    return at;
}

static inline uint8_t *write_utf8(uint8_t *at, Py_UCS4 point) {
    if (point < 0x80) {
        *at++ = (uint8_t)point;
        return at;
    }
    if (point < 0x800) {
        *at++ = (uint8_t)(0xC0 | point >> 6);
    } else {
        if (point < 0x10000) {
            *at++ = (uint8_t)(0xE0 | point >> 12);
        } else {
            *at++ = (uint8_t)(0xF0 | point >> 18);
            *at++ = (uint8_t)(0x80 | (point >> 12 & 0x3F));
        }
        *at++ = (uint8_t)(0x80 | (point >> 6 & 0x3F));
    }
    *at++ = (uint8_t)(0x80 | (point & 0x3F));
    return at;
}

int put_escaped(Bytes *out, const uint8_t *data, size_t size) {
    uint8_t *at = bytes_reserve(out, 2 * size + 1);
    if (!at) return -1;
    for (; size > 8 && !has_byte_below_two(load_word(data)); at += 8, data += 8, size -= 8)
        memcpy(at, data, 8);
    uint64_t last = size && size <= 8 ? load_short(data, size) : 0;
    if (last && !has_byte_below_two(last | ~(UINT64_MAX >> (64 - 8 * size)))) {
        memcpy(at, &last, sizeof last);
        at += size;
    } else {
        while (size--) at = write_escaped(at, *data++);
    }
    *at++ = KEY_END;
    out->size = (size_t)(at - out->data);
    return 0;
}

int put_escaped_text(Bytes *out, PyObject *text) {
#if PY_VERSION_HEX < 0x030C0000
    if (PyUnicode_READY(text) < 0) return -1;
#endif
    size_t length = (size_t)PyUnicode_GET_LENGTH(text);
    const void *data = PyUnicode_DATA(text);
    if (PyUnicode_IS_ASCII(text)) return put_escaped(out, data, length);
    uint8_t *at = bytes_reserve(out, 4 * length + 1);
    if (!at) return -1;
    int kind = (int)PyUnicode_KIND(text);
    for (size_t i = 0; i < length; i++) {
        Py_UCS4 point = PyUnicode_READ(kind, data, (Py_ssize_t)i);
        at = point < 2 ? write_escaped(at, (uint8_t)point) : write_utf8(at, point);
    }
    *at++ = KEY_END;
    out->size = (size_t)(at - out->data);
    return 0;
}

int put_sized_text(Bytes *out, PyObject *text) {
#if PY_VERSION_HEX < 0x030C0000
    if (PyUnicode_READY(text) < 0) return -1;
#endif
    Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    const void *data = PyUnicode_DATA(text);
    if (PyUnicode_IS_ASCII(text)) return put_sized_value(out, VALUE_STRING, data, (size_t)length);
    int kind = (int)PyUnicode_KIND(text);
    size_t size = 0;
    for (Py_ssize_t i = 0; i < length; i++) {
        Py_UCS4 point = PyUnicode_READ(kind, data, i);
        size += 1u + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    }
    uint8_t *at = bytes_reserve(out, 1 + MAX_VARINT_BYTES + size);
    if (!at) return -1;
    *at++ = VALUE_STRING;
    at = write_varint(at, size);
    for (Py_ssize_t i = 0; i < length; i++) at = write_utf8(at, PyUnicode_READ(kind, data, i));
    out->size = (size_t)(at - out->data);
    return 0;
}
