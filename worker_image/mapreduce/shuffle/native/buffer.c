/* The PairBuffer class, and the loop that calls a mapper and queues its pairs. */
#include "buffer.h"

#include <structmember.h>

/* Into this file's loop. Other files call it as usual. */
#define INLINED inline __attribute__((always_inline))
#define LONGEST_SHORT_KEY 14

/* 1 if `key` is short ASCII that needs no escapes, and is queued. No branch depends on its length:
 * the 16 bytes that end with its NUL, which is KEY_END, all lie within the object. */
static inline int queue_short_key(PairBuffer *self, Queued *pair, PyObject *key) {
    if (!PyUnicode_CheckExact(key) || !PyUnicode_IS_COMPACT_ASCII(key)) return 0;
    size_t length = (size_t)PyUnicode_GET_LENGTH(key);
    if (length > LONGEST_SHORT_KEY || self->order.group_by || self->order.descending) return 0;
    const uint8_t *end = (const uint8_t *)((PyASCIIObject *)key + 1) + length + 1;
    TwoWords bytes = load_two_words(end - 16) >> 8 * (LONGEST_SHORT_KEY - length);
    bytes = (bytes & ~(TwoWords)0xFF) | KEY_STRING;
    TwoWords text = bytes | ~mask_of(length + 1);
    if (has_byte_below_two((uint64_t)text) | has_byte_below_two((uint64_t)(text >> 64))) return 0;
    uint8_t *at = bytes_reserve(&self->queue_bytes, sizeof bytes);
    if (!at) return -1;
    uint64_t first = (uint64_t)bytes, second = (uint64_t)(bytes >> 64);
    memcpy(at, &first, 8);
    memcpy(at + 8, &second, 8);
    self->queue_bytes.size += pair->key_size = pair->group_size = length + 2;
    return 1;
}

int queue_key(PairBuffer *self, Queued *pair, PyObject *key, PyObject **key_to_store) {
    if (PyUnicode_CheckExact(key) && PyUnicode_IS_COMPACT_ASCII(key) && !self->order.group_by)
        return queue_string_key(self, pair, KEY_STRING, PyUnicode_1BYTE_DATA(key),
                                (size_t)PyUnicode_GET_LENGTH(key));
    KeyFacts facts;
    PyObject *checked = check_key(key, 0);
    if (!checked || put_sort_key(&self->queue_bytes, checked, &self->order, &facts) < 0) {
        Py_XDECREF(checked);
        return -1;
    }
    pair->key_size = self->queue_bytes.size - pair->start;
    pair->group_size = facts.group_size;
    if (facts.plain)
        Py_DECREF(checked);
    else
        *key_to_store = checked;
    return 0;
}

INLINED int queue_value(PairBuffer *self, Queued *pair, PyObject *value) {
    if (PyLong_CheckExact(value) && as_int64(value, &pair->number.integer)) {
        if (!self->fold) return put_int_value(&self->queue_bytes, pair->number.integer);
        pair->number_kind = INT_NUMBER;
    } else if (self->fold && PyFloat_CheckExact(value)) {
        pair->number.real = PyFloat_AS_DOUBLE(value);
        pair->number_kind = FLOAT_NUMBER;
    }
    return pair->number_kind ? 0 : put_value(&self->queue_bytes, value, 0);
}

INLINED int end_pair(PairBuffer *self, Queued *pair, PyObject *key_to_store, PyObject *spill) {
    size_t size = self->queue_bytes.size - pair->start;
    if (size > MAX_PAIR_BYTES) {
        Py_XDECREF(PyObject_CallFunction(python.large_pair, "n", (Py_ssize_t)size));
        return -1;
    }
    pair->value_size = size - pair->key_size;
    self->queued_count++;
    self->pairs++;

    /* Near a spill each pair is filed at once, so that the queue cannot move the spill. */
    size_t most_added = 2 * self->queue_bytes.size + QUEUE_PAIRS * FRAGMENT_WEIGHT;
    if (!key_to_store && self->queued_count < QUEUE_PAIRS && self->queue_bytes.size < QUEUE_BYTES &&
        self->table.weight + most_added < self->table.room)
        return 0;
    if (file_queued(self, key_to_store) < 0 || journal_write_if_full(&self->journal) < 0) return -1;
    if (self->table.weight < self->table.room) return 0;
    turn_to(IN_FUNCTION); /* A spill times itself, and may call the combiner. */
    PyObject *result = PyObject_CallNoArgs(spill);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* File what is queued, after a failure too: the pairs before it were added. */
PyObject *finish_adding(PairBuffer *self, int status) {
    if (file_queued(self, NULL) < 0 || status < 0 || journal_write_if_full(&self->journal) < 0)
        return NULL;
    return Py_NewRef(Py_None);
}

static int add_result(PairBuffer *self, PyObject *result, PyObject *spill) {
    if (result == Py_None) return 0;
    PyObject *pairs = iterate_result(result), *key, *value;
    if (!pairs) return -1;
    int status;
    while ((status = next_pair(pairs, &key, &value)) > 0) {
        PyObject *key_to_store = NULL;
        turn_to(SHUFFLING);
        Queued *pair = begin_pair(self);
        int queued = queue_short_key(self, pair, key);
        if (!queued) queued = queue_key(self, pair, key, &key_to_store);
        if (queued < 0 || queue_value(self, pair, value) < 0 ||
            end_pair(self, pair, key_to_store, spill) < 0)
            status = -1;
        Py_XDECREF(key_to_store);
        Py_DECREF(key);
        Py_DECREF(value);
        turn_to(IN_FUNCTION);
        if (status < 0) break;
    }
    Py_DECREF(pairs);
    return status;
}

static int map_records(PairBuffer *self, PyObject *mapper, PyObject *keys, PyObject *values,
                       PyObject *spill) {
    PyObject *record[2];
    int status;
    while ((status = next_record(keys, values, &record[0], &record[1])) > 0) {
        PyObject *result = PyObject_Vectorcall(mapper, record, 2, NULL);
        Py_DECREF(record[0]);
        Py_DECREF(record[1]);
        status = result ? add_result(self, result, spill) : -1;
        Py_XDECREF(result);
        if (status < 0) break;
    }
    return status;
}

static PyObject *buffer_map_block(PairBuffer *self, PyObject *args) {
    PyObject *mapper, *keys, *values, *spill;
    if (!PyArg_ParseTuple(args, "OOOO", &mapper, &keys, &values, &spill)) return NULL;
    keys = PyObject_GetIter(keys);
    values = keys ? PyObject_GetIter(values) : NULL;
    int status = values ? map_records(self, mapper, keys, values, spill) : -1;
    Py_XDECREF(keys);
    Py_XDECREF(values);
    return finish_adding(self, status);
}

static PyObject *buffer_add_pairs(PairBuffer *self, PyObject *args) {
    PyObject *pairs, *spill;
    if (!PyArg_ParseTuple(args, "OO", &pairs, &spill)) return NULL;
    return finish_adding(self, add_result(self, pairs, spill));
}

static PyObject *buffer_first_bytes(PairBuffer *self, PyObject *Py_UNUSED(ignored)) {
    char seen[256];
    Py_ssize_t count = 0;
    for (int byte = 0; byte < 256; byte++)
        if (self->table.first_bytes[byte]) seen[count++] = (char)byte;
    return PyBytes_FromStringAndSize(seen, count);
}

static int read_setting(PyObject *order, const char *name, uint64_t *setting) {
    PyObject *number = PyObject_GetAttrString(order, name);
    if (number) *setting = PyLong_AsUnsignedLongLong(number);
    Py_XDECREF(number);
    return PyErr_Occurred() ? -1 : 0;
}

static int configure(PairBuffer *self, PyObject *args) {
    PyObject *order, *builtin, *journal = Py_None;
    Py_ssize_t room;
    uint64_t group_by = 0;
    if (!PyArg_ParseTuple(args, "OOn|O", &order, &builtin, &room, &journal) ||
        read_setting(order, "group_by", &group_by) < 0 ||
        read_setting(order, "descending", &self->order.descending) < 0)
        return -1;
    self->order.object = Py_NewRef(order);
    self->order.group_by = (Py_ssize_t)group_by;
    self->table.room = (size_t)room;
    self->journal = (Journal){.write = journal == Py_None ? NULL : Py_NewRef(journal),
                              .key_count = JOURNAL_FARTHEST};
    return builtin == Py_None ? 0 : parse_fold(builtin, &self->fold);
}

static PyObject *buffer_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = type->tp_alloc(type, 0);
    if (self && configure((PairBuffer *)self, args) < 0) Py_CLEAR(self);
    return self;
}

static void buffer_dealloc(PairBuffer *self) {
    table_clear(&self->table);
    journal_free(&self->journal);
    bytes_free(&self->queue_bytes);
    bytes_free(&self->scratch);
    Py_XDECREF(self->order.object);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"map_block", (PyCFunction)buffer_map_block, METH_VARARGS, NULL},
    {"add_pairs", (PyCFunction)buffer_add_pairs, METH_VARARGS, NULL},
    {"add_columns", (PyCFunction)buffer_add_columns, METH_VARARGS, NULL},
    {"add_lines", (PyCFunction)buffer_add_lines, METH_VARARGS, NULL},
    {"end_journal", (PyCFunction)buffer_end_journal, METH_NOARGS, NULL},
    {"combine", (PyCFunction)buffer_combine, METH_VARARGS, NULL},
    {"drain", (PyCFunction)buffer_drain, METH_VARARGS, NULL},
    {"first_bytes", (PyCFunction)buffer_first_bytes, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"pairs", T_PYSSIZET, offsetof(PairBuffer, pairs), READONLY, NULL},
    {0},
};

PyTypeObject PairBufferType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mapreduce.shuffle._native.PairBuffer",
    .tp_basicsize = sizeof(PairBuffer),
    .tp_new = buffer_new,
    .tp_dealloc = (destructor)buffer_dealloc,
    .tp_methods = methods,
    .tp_members = members,
};
