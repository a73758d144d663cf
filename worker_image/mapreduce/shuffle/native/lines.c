/* Lines as pairs of bytes, for commands: see ../portable/lines.py. */
#include "buffer.h"

typedef struct {
    const char *rest, *separator;
    Py_ssize_t rest_size, separator_size, key_fields;
    const char *key, *value;
    size_t key_size, value_size;
} Lines;

static inline const char *find_separator(const Lines *lines, const char *from, const char *end) {
    size_t size = (size_t)lines->separator_size;
    return size == 1 ? memchr(from, *lines->separator, (size_t)(end - from))
                     : memmem(from, (size_t)(end - from), lines->separator, size);
}

static inline bool next_line(Lines *lines) {
    const char *end = memchr(lines->rest, '\n', (size_t)lines->rest_size);
    if (!end) return false;
    const char *cut = end;
    lines->key = lines->value = lines->rest;
    for (Py_ssize_t field = 0; cut && field < lines->key_fields; field++) {
        cut = find_separator(lines, lines->value, end);
        lines->value = cut ? cut + lines->separator_size : end;
    }
    lines->key_size = (size_t)((cut ? cut : end) - lines->key);
    lines->value_size = (size_t)(end - lines->value);
    lines->rest_size -= end + 1 - lines->rest;
    lines->rest = end + 1;
    return true;
}

static inline int queue_line(PairBuffer *self, const Lines *lines, PyObject *spill) {
    Queued *pair = begin_pair(self);
    if (bytes_put_byte(&self->queue_bytes, KEY_BYTES) < 0 ||
        put_escaped(&self->queue_bytes, (const uint8_t *)lines->key, lines->key_size) < 0)
        return -1;
    pair->key_size = pair->group_size = self->queue_bytes.size - pair->start;
    if (put_sized_value(&self->queue_bytes, VALUE_BYTES, lines->value, lines->value_size) < 0)
        return -1;
    return end_pair(self, pair, NULL, spill);
}

PyObject *buffer_add_lines(PairBuffer *self, PyObject *args) {
    Lines lines;
    PyObject *spill;
    if (!PyArg_ParseTuple(args, "y#y#nO", &lines.rest, &lines.rest_size, &lines.separator,
                          &lines.separator_size, &lines.key_fields, &spill))
        return NULL;
    int status = 0;
    while (!status && next_line(&lines)) status = queue_line(self, &lines, spill);
    return finish_adding(self, status);
}

/* Give the bytes to Python, unless `status` says that making them failed. */
PyObject *finish_lines(Bytes *out, int status) {
    PyObject *result =
        status < 0 ? NULL : PyBytes_FromStringAndSize((char *)out->data, (Py_ssize_t)out->size);
    bytes_free(out);
    return result;
}

PyObject *rejoin_lines(PyObject *Py_UNUSED(module), PyObject *args) {
    Lines lines;
    const char *joint;
    Py_ssize_t joint_size;
    if (!PyArg_ParseTuple(args, "y#y#ny#", &lines.rest, &lines.rest_size, &lines.separator,
                          &lines.separator_size, &lines.key_fields, &joint, &joint_size))
        return NULL;
    Bytes out = {0};
    int status = bytes_reserve(&out, (size_t)(lines.rest_size + lines.rest_size / 8)) ? 0 : -1;
    while (!status && next_line(&lines))
        if (bytes_put(&out, lines.key, lines.key_size) < 0 ||
            bytes_put(&out, joint, (size_t)joint_size) < 0 ||
            bytes_put(&out, lines.value, lines.value_size + 1) < 0)
            status = -1;
    return finish_lines(&out, status);
}

/* Four bytes at a time, so that the multiplications do not wait for each other. */
static inline uint32_t hash_bytes(const uint8_t *data, size_t size, uint32_t hash) {
    const int8_t *at = (const int8_t *)data;
    for (; size >= 4; at += 4, size -= 4)
        hash = 923521u * hash + (uint32_t)(29791 * at[0] + 961 * at[1] + 31 * at[2] + at[3]);
    while (size--) hash = 31 * hash + (uint32_t)*at++;
    return hash;
}

PyObject *line_hash(PyObject *Py_UNUSED(module), PyObject *args) {
    const uint8_t *data;
    Py_ssize_t size;
    unsigned int start;
    if (!PyArg_ParseTuple(args, "y#I", &data, &size, &start)) return NULL;
    return PyLong_FromUnsignedLong(hash_bytes(data, (size_t)size, start));
}

/* Of a sort key that holds bytes: a tag, the escaped bytes and an end. */
uint32_t hash_line_key(const uint8_t *sort_key, size_t size) {
    const uint8_t *at = sort_key + 1, *end = sort_key + size - 1;
    uint32_t hash = 1;
    for (const uint8_t *escape; at < end && (escape = memchr(at, 1, (size_t)(end - at)));
         at = escape + 2)
        hash = 31 * hash_bytes(at, (size_t)(escape - at), hash) + escape[1] - 1;
    return at < end ? hash_bytes(at, (size_t)(end - at), hash) : hash;
}

/* Append the next value of `source`, which must be bytes, and a line's end. */
int put_line_value(Bytes *out, Source *source) {
    const uint8_t *tag = source_take(source, 1), *value;
    uint64_t size;
    if (tag && *tag != VALUE_BYTES) PyErr_SetString(PyExc_TypeError, "a line's value is not bytes");
    if (!tag || *tag != VALUE_BYTES || source_varint(source, &size) < 0) return -1;
    if (size && (!(value = source_take(source, size)) || bytes_put(out, value, size) < 0))
        return -1;
    return bytes_put_byte(out, '\n');
}

int put_line_key(Bytes *out, const uint8_t *sort_key, size_t size) {
    const uint8_t *at = sort_key + 1, *end = sort_key + size - 1;
    for (const uint8_t *escape; at < end && (escape = memchr(at, 1, (size_t)(end - at)));
         at = escape + 2)
        if (bytes_put(out, at, (size_t)(escape - at)) < 0 || bytes_put_byte(out, escape[1] - 1) < 0)
            return -1;
    return at < end ? bytes_put(out, at, (size_t)(end - at)) : 0;
}
