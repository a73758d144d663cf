/* Writing pairs to a log as they come, and reading them back: see ../portable/pair_log.py. */
#include "buffer.h"

/* Small, so that a block's keys stay in the processor's cache while they are replayed. */
#define BLOCK_BYTES ((size_t)1 << 14)

int log_key(PairBuffer *self, Entry *entry, PyObject *key_to_store) {
    Log *log = &self->log;
    log->key_count++;
    if (key_to_store)
        return bytes_put_byte(&log->keys, 0) < 0 ? -1 : put_value(&log->keys, key_to_store, 0);
    entry->logged_as = log->key_count >> LOGGED_AS_BITS ? 0 : (uint32_t)log->key_count;
    if (bytes_put_varint(&log->keys, entry->key_size) < 0) return -1;
    return bytes_put(&log->keys, entry->bytes, entry->key_size);
}

static int write_block(Log *log) {
    PyObject *result = PyObject_CallFunction(
        log->write, "y#y#y#", log->distances.data, (Py_ssize_t)log->distances.size,
        log->keys.size ? (const char *)log->keys.data : "", (Py_ssize_t)log->keys.size,
        log->values.data, (Py_ssize_t)log->values.size);
    log->distances.size = log->keys.size = log->values.size = 0;
    Py_XDECREF(result);
    return result ? 0 : -1;
}

int log_write_if_full(Log *log) {
    size_t size = log->distances.size + log->keys.size + log->values.size;
    return size < BLOCK_BYTES ? 0 : write_block(log);
}

void log_free(Log *log) {
    Py_CLEAR(log->write);
    bytes_free(&log->distances);
    bytes_free(&log->keys);
    bytes_free(&log->values);
}

PyObject *buffer_end_log(PairBuffer *self, PyObject *Py_UNUSED(ignored)) {
    int status = self->log.distances.size ? write_block(&self->log) : 0;
    log_free(&self->log);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *read_key(Source *keys, size_t distance, PyObject *known) {
    if (distance)
        return Py_XNewRef(PyList_GetItem(known, PyList_GET_SIZE(known) - (Py_ssize_t)distance));
    uint64_t size;
    if (source_varint(keys, &size) < 0) return NULL;
    const uint8_t *sort_key = source_take(keys, size);
    PyObject *key = !sort_key ? NULL : size ? decode_plain(sort_key, size) : read_value(keys);
    if (key && PyList_Append(known, key) < 0) Py_CLEAR(key);
    return key;
}

PyObject *logged_pairs(PyObject *Py_UNUSED(module), PyObject *args) {
    const uint8_t *distances, *key_data, *value_data;
    Py_ssize_t size, keys_size, values_size;
    PyObject *known;
    if (!PyArg_ParseTuple(args, "y#y#y#O!", &distances, &size, &key_data, &keys_size, &value_data,
                          &values_size, &PyList_Type, &known))
        return NULL;
    Source key_source = memory_source(key_data, (size_t)keys_size);
    Source value_source = memory_source(value_data, (size_t)values_size);
    PyObject *keys = PyList_New(size / 2), *values = PyList_New(size / 2);
    bool failed = !keys || !values;
    for (Py_ssize_t i = 0; !failed && i < size / 2; i++) {
        size_t distance = distances[2 * i] | (size_t)distances[2 * i + 1] << 8;
        failed = !(PySequence_Fast_ITEMS(keys)[i] = read_key(&key_source, distance, known)) ||
                 !(PySequence_Fast_ITEMS(values)[i] = read_value(&value_source));
    }
    PyObject *both = failed ? NULL : PyTuple_Pack(2, keys, values);
    Py_XDECREF(keys);
    Py_XDECREF(values);
    return both;
}
