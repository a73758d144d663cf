/* Writing a run's entries through a Python function, in pieces of bounded size, and finding them. */
#include "native.h"

#define WRITE_BYTES ((size_t)1 << 18)

int run_put_head(RunWriter *run, const uint8_t *sort_key, size_t size, size_t group_size,
                 const uint8_t *stored, size_t stored_size, size_t values_size) {
    uint8_t *at = bytes_reserve(&run->pending, 4 * MAX_VARINT_BYTES + size + stored_size);
    if (!at) return -1;
    at = write_varint(at, size);
    at = write_varint(at, size - group_size);
    at = write_varint(at, stored_size);
    at = write_varint(at, values_size);
    memcpy(at, sort_key, size);
    if (stored_size) memcpy(at + size, stored, stored_size);
    run->pending.size = (size_t)(at + size + stored_size - run->pending.data);
    return 0;
}

int run_put(RunWriter *run, const uint8_t *data, size_t size) {
    while (size) {
        size_t piece = Py_MIN(size, WRITE_BYTES);
        if (bytes_put(&run->pending, data, piece) < 0) return -1;
        if (run->pending.size >= WRITE_BYTES && run_flush(run) < 0) return -1;
        data += piece;
        size -= piece;
    }
    return 0;
}

int run_flush(RunWriter *run) {
    if (!run->pending.size) return 0;
    const char *data = (const char *)run->pending.data;
    Py_ssize_t size = (Py_ssize_t)run->pending.size;
    PyObject *result = run->partition
                           ? PyObject_CallFunction(run->write, "Oy#", run->partition, data, size)
                           : PyObject_CallFunction(run->write, "y#", data, size);
    run->pending.size = 0;
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int skip_entry(Source *run) {
    uint64_t key, tail, stored, values;
    if (source_varint(run, &key) < 0 || source_varint(run, &tail) < 0 ||
        source_varint(run, &stored) < 0 || source_varint(run, &values) < 0)
        return -1;
    return source_take(run, (size_t)(key + stored + values)) ? 0 : -1;
}

PyObject *entry_holding(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer view;
    Py_ssize_t at, byte;
    if (!PyArg_ParseTuple(args, "y*nn", &view, &at, &byte)) return NULL;
    const uint8_t *data = view.buf;
    Source run = memory_source(data, (size_t)view.len);
    int status = source_take(&run, (size_t)at) ? 0 : -1;
    while (!status && !(status = skip_entry(&run)) && run.at - data <= byte) at = run.at - data;
    PyBuffer_Release(&view);
    return status < 0 ? NULL : PyLong_FromSsize_t(at);
}
