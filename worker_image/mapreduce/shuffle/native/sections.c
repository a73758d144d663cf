/* Writing a section's fragments through a Python function, in chunks of bounded size, and finding
 * them. */
#include "native.h"

#define WRITE_BYTES ((size_t)1 << 18)

int section_put_head(SectionWriter *section, const uint8_t *sort_key, size_t size,
                     size_t group_size, const uint8_t *stored, size_t stored_size,
                     size_t values_size) {
    uint8_t *at = bytes_reserve(&section->pending, 4 * MAX_VARINT_BYTES + size + stored_size);
    if (!at) return -1;
    at = write_varint(at, size);
    at = write_varint(at, size - group_size);
    at = write_varint(at, stored_size);
    at = write_varint(at, values_size);
    memcpy(at, sort_key, size);
    if (stored_size) memcpy(at + size, stored, stored_size);
    section->pending.size = (size_t)(at + size + stored_size - section->pending.data);
    return 0;
}

int section_put(SectionWriter *section, const uint8_t *data, size_t size) {
    while (size) {
        size_t chunk = Py_MIN(size, WRITE_BYTES);
        if (bytes_put(&section->pending, data, chunk) < 0) return -1;
        if (section->pending.size >= WRITE_BYTES && section_flush(section) < 0) return -1;
        data += chunk;
        size -= chunk;
    }
    return 0;
}

int section_flush(SectionWriter *section) {
    if (!section->pending.size) return 0;
    const char *data = (const char *)section->pending.data;
    Py_ssize_t size = (Py_ssize_t)section->pending.size;
    PyObject *result = section->partition ? PyObject_CallFunction(section->write, "Oy#",
                                                                  section->partition, data, size)
                                          : PyObject_CallFunction(section->write, "y#", data, size);
    section->pending.size = 0;
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int skip_fragment(Source *section) {
    uint64_t key, tail, stored, values;
    if (source_varint(section, &key) < 0 || source_varint(section, &tail) < 0 ||
        source_varint(section, &stored) < 0 || source_varint(section, &values) < 0)
        return -1;
    return source_take(section, (size_t)(key + stored + values)) ? 0 : -1;
}

PyObject *fragment_holding(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer view;
    Py_ssize_t at, byte;
    if (!PyArg_ParseTuple(args, "y*nn", &view, &at, &byte)) return NULL;
    const uint8_t *data = view.buf;
    Source section = memory_source(data, (size_t)view.len);
    int status = source_take(&section, (size_t)at) ? 0 : -1;
    while (!status && !(status = skip_fragment(&section)) && section.at - data <= byte)
        at = section.at - data;
    PyBuffer_Release(&view);
    return status < 0 ? NULL : PyLong_FromSsize_t(at);
}
