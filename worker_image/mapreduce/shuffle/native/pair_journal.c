/* Writing pairs to a journal as they come, and reading them back: see ../portable/pair_journal.py.
 */
#include "buffer.h"

/* Small, so that a block's keys stay in the processor's cache while they are replayed. */
#define BLOCK_BYTES ((size_t)1 << 14)

int journal_key(PairBuffer *self, Fragment *fragment, PyObject *key_to_store) {
    Journal *journal = &self->journal;
    journal->key_count++;
    if (key_to_store)
        return bytes_put_byte(&journal->keys, 0) < 0 ? -1
                                                     : put_value(&journal->keys, key_to_store, 0);
    fragment->journaled_as =
        journal->key_count >> JOURNALED_AS_BITS ? 0 : (uint32_t)journal->key_count;
    if (bytes_put_varint(&journal->keys, fragment->key_size) < 0) return -1;
    return bytes_put(&journal->keys, fragment->bytes, fragment->key_size);
}

static int write_block(Journal *journal) {
    PyObject *result = PyObject_CallFunction(
        journal->write, "y#y#y#", journal->distances.data, (Py_ssize_t)journal->distances.size,
        journal->keys.size ? (const char *)journal->keys.data : "", (Py_ssize_t)journal->keys.size,
        journal->values.data, (Py_ssize_t)journal->values.size);
    journal->distances.size = journal->keys.size = journal->values.size = 0;
    Py_XDECREF(result);
    return result ? 0 : -1;
}

int journal_write_if_full(Journal *journal) {
    size_t size = journal->distances.size + journal->keys.size + journal->values.size;
    return size < BLOCK_BYTES ? 0 : write_block(journal);
}

void journal_free(Journal *journal) {
    Py_CLEAR(journal->write);
    bytes_free(&journal->distances);
    bytes_free(&journal->keys);
    bytes_free(&journal->values);
}

PyObject *buffer_end_journal(PairBuffer *self, PyObject *Py_UNUSED(ignored)) {
    int status = self->journal.distances.size ? write_block(&self->journal) : 0;
    journal_free(&self->journal);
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

PyObject *journaled_pairs(PyObject *Py_UNUSED(module), PyObject *args) {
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
