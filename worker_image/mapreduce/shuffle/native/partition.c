/* Which partition gets a fragment: see ../partitioning.py. */
#include "buffer.h"

/* zlib's CRC-32, eight bytes at a time. */
static uint32_t crc_table[8][256];

void crc_prepare(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int slice = 0; slice < 8; slice++) {
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
            crc_table[slice][byte] = crc;
        }
    }
}

static uint32_t crc_of(const uint8_t *data, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word = load_word(data) ^ crc;
        crc = 0;
        for (int i = 0; i < 8; i++) crc ^= crc_table[7 - i][word >> 8 * i & 0xFF];
    }
    while (size--) crc = crc >> 8 ^ crc_table[0][(crc ^ *data++) & 0xFF];
    return ~crc;
}

int cut_into_ranges(const Table *table, SortItem *items, size_t count, PyObject *boundaries) {
    Py_ssize_t partition = 0, size;
    size_t start = 0;
    for (; partition < PyList_GET_SIZE(boundaries); partition++) {
        char *boundary;
        if (PyBytes_AsStringAndSize(PyList_GET_ITEM(boundaries, partition), &boundary, &size) < 0)
            return -1;
        size_t low = start, high = count;
        while (low < high) {
            size_t middle = (low + high) / 2;
            const Fragment *one = fragment_at(table, items[middle].fragment);
            if (compare_bytes(one->bytes, one->group_size, (uint8_t *)boundary, (size_t)size) < 0)
                low = middle + 1;
            else
                high = middle;
        }
        while (start < low) items[start++].partition = (uint32_t)partition;
    }
    while (start < count) items[start++].partition = (uint32_t)partition;
    return 0;
}

PyObject *group_of(const PairBuffer *self, const Fragment *fragment) {
    PyObject *key = fragment_key(fragment);
    if (key && self->order.group_by) Py_SETREF(key, PyTuple_GetSlice(key, 0, self->order.group_by));
    return key;
}

Py_ssize_t partition_of(const PairBuffer *self, const Fragment *fragment, Py_ssize_t partitions,
                        PyObject *partitioner) {
    if (partitioner == Py_None) {
        uint32_t hash = crc_of(fragment->bytes, fragment->group_size) * 0x9E3779B1u;
        return (Py_ssize_t)(hash * (uint64_t)partitions >> 32);
    }
    if (PyUnicode_Check(partitioner))
        return (hash_line_key(fragment->bytes, fragment->group_size) & INT32_MAX) %
               (uint32_t)partitions;
    if (PyList_Check(partitioner)) return 0; /* Until `cut_into_ranges`. */
    PyObject *result = group_of(self, fragment);
    if (result) Py_SETREF(result, PyObject_CallOneArg(partitioner, result));
    Py_ssize_t partition = result ? PyLong_AsSsize_t(result) : -1;
    Py_XDECREF(result);
    if (partition >= 0 && partition < partitions) return partition;
    if (!PyErr_Occurred()) PyErr_Format(PyExc_ValueError, "there is no partition %zd", partition);
    return -1;
}
