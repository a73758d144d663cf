/* The shuffle's per-pair loops. ../portable/ is the same in Python, and is the specification:
 * both give the same bytes. Rare types and all messages are left to Python.
 *
 * A function that returns int gives -1, and one that returns a pointer NULL, with an exception set.
 */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the compiled module needs a little-endian machine"
#endif

#include "bytes.h"

#define MAX_DEPTH 200

/* module.c: what is borrowed from the Python side. */
typedef struct {
    PyObject *as_pair, *iterate_result, *check_key, *capture, *weigh;
    PyObject *encode_item, *encode_value, *unpickle, *folds;
    PyObject *changed_key, *failed_fold, *large_pair, *read_twice, *stale_values;
    PyObject *date, *datetime, *decimal;
} Python;
extern Python python;

/* Append the bytes that `function(object, depth)` returns. */
int put_from_python(Bytes *out, PyObject *function, PyObject *object, int depth);

/* sampler.c */
enum { IN_FUNCTION, SHUFFLING, WRITING, ACTIVITY_COUNT };
extern _Atomic uint8_t activity;
PyObject *set_sampling(PyObject *module, PyObject *wanted);
PyObject *take_sampled(PyObject *module, PyObject *ignored);

static inline void turn_to(uint8_t next) {
    atomic_store_explicit(&activity, next, memory_order_relaxed);
}

/* heaviest.c. The two numbers are those of protocol/measures.py. */
#define HEAVIEST_COUNT 5
#define RECORD_BYTES 16

typedef struct {
    PyObject *key;
    Py_ssize_t values, bytes;
} HeavyGroup;

typedef struct {
    HeavyGroup groups[HEAVIEST_COUNT]; /* The heaviest first. */
} Heaviest;

static inline Py_ssize_t group_weight(HeavyGroup group) {
    return group.values * RECORD_BYTES + group.bytes;
}

/* In place of the lightest. It takes the reference to the key. */
void heaviest_add(Heaviest *self, HeavyGroup group);
PyObject *heaviest_list(const Heaviest *self);
void heaviest_free(Heaviest *self);

/* pairs.c */
PyObject *check_key(PyObject *key, int depth);
PyObject *capture(PyObject *value, int depth, size_t *weight);
PyObject *is_list_of_scalars(PyObject *module, PyObject *items);
PyObject *weigh(PyObject *module, PyObject *value);

/* What follows runs for every record or pair, where a call to another file shows in the time. */
static inline PyObject *iterate_result(PyObject *result) {
    if (PyGen_CheckExact(result)) return Py_NewRef(result);
    if (PyList_CheckExact(result)) return PyObject_GetIter(result);
    if (Py_TYPE(result)->tp_iternext && PyIter_Check(result)) return PyObject_GetIter(result);
    return PyObject_CallOneArg(python.iterate_result, result);
}

/* 1 and a new reference to the next item, or 0 at the end. */
static inline int next_item(PyObject *iterator, PyObject **item) {
    if ((*item = Py_TYPE(iterator)->tp_iternext(iterator))) return 1;
    if (!PyErr_Occurred()) return 0;
    if (!PyErr_ExceptionMatches(PyExc_StopIteration)) return -1;
    PyErr_Clear();
    return 0;
}

/* The same for the next pair's halves. */
static inline int next_pair(PyObject *iterator, PyObject **key, PyObject **value) {
    PyObject *item;
    int status = next_item(iterator, &item);
    if (status <= 0) return status;
    if (!(PyTuple_CheckExact(item) || PyList_CheckExact(item)) || Py_SIZE(item) != 2) {
        Py_SETREF(item, PyObject_CallOneArg(python.as_pair, item));
        if (!item) return -1;
    }
    *key = Py_NewRef(PySequence_Fast_ITEMS(item)[0]);
    *value = Py_NewRef(PySequence_Fast_ITEMS(item)[1]);
    Py_DECREF(item);
    return 1;
}

/* The same for an item of each iterator. */
static inline int next_record(PyObject *keys, PyObject *values, PyObject **key, PyObject **value) {
    int status = next_item(keys, key);
    if (status > 0 && (status = next_item(values, value)) <= 0) Py_DECREF(*key);
    return status;
}

/* Whether `object`, an int, fits 64 bits. */
static inline bool as_int64(PyObject *object, int64_t *number) {
    PyLongObject *digits = (PyLongObject *)object;
#if PY_VERSION_HEX < 0x030C0000
    if ((size_t)Py_SIZE(object) <= 1) {
        *number = Py_SIZE(object) ? digits->ob_digit[0] : 0;
        return true;
    }
#else
    if (PyUnstable_Long_IsCompact(digits)) {
        *number = PyUnstable_Long_CompactValue(digits);
        return true;
    }
#endif
    int overflow;
    *number = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow;
}

/* text.c */
int put_escaped(Bytes *out, const uint8_t *data, size_t size);
int put_escaped_text(Bytes *out, PyObject *text);
int put_sized_text(Bytes *out, PyObject *text);

/* keys.c */
enum { KEY_END, KEY_NONE, KEY_NUMBER, KEY_STRING, KEY_BYTES, KEY_DATE, KEY_NAIVE, KEY_AWARE,
       KEY_TUPLE };

typedef struct {
    PyObject *object; /* The KeyOrder. */
    Py_ssize_t group_by;
    uint64_t descending;
} Order;

typedef struct {
    size_t group_size;
    bool plain;
} KeyFacts;

int put_sort_key(Bytes *out, PyObject *checked_key, const Order *order, KeyFacts *facts);
PyObject *decode_plain(const uint8_t *sort_key, size_t size);

/* source.c: bytes to decode, all in memory or read from a range of a file as they are needed. */
typedef struct {
    const uint8_t *at, *end;
    int descriptor;
    uint64_t next_offset, end_offset; /* The part of the file that is not yet read. */
    uint8_t *window;
    size_t window_size, read_bytes;
} Source;

int source_refill(Source *source, size_t size);
void source_skip_to(Source *source, uint64_t offset);
void source_free(Source *source);
int source_long_varint(Source *source, uint64_t *number);

static inline Source memory_source(const uint8_t *data, size_t size) {
    return (Source){.at = data, .end = data + size};
}

static inline uint64_t source_offset(const Source *source) {
    return source->next_offset - (uint64_t)(source->end - source->at);
}

/* The next `size` bytes, which stay valid until more are asked for. */
static inline const uint8_t *source_peek(Source *source, size_t size) {
    if ((size_t)(source->end - source->at) < size && source_refill(source, size) < 0) return NULL;
    return source->at;
}

static inline const uint8_t *source_take(Source *source, size_t size) {
    if ((size_t)(source->end - source->at) < size && source_refill(source, size) < 0) return NULL;
    source->at += size;
    return source->at - size;
}

static inline int source_varint(Source *source, uint64_t *number) {
    if (source->at == source->end || *source->at >= 128) return source_long_varint(source, number);
    *number = *source->at++;
    return 0;
}

/* values.c */
enum { VALUE_NONE, VALUE_FALSE, VALUE_TRUE, VALUE_INT, VALUE_FLOAT, VALUE_STRING, VALUE_BYTES,
       VALUE_TUPLE, VALUE_LIST, VALUE_DICT, VALUE_PICKLE, VALUE_DATE, VALUE_DATETIME,
       VALUE_SMALL_INT = 128 };

static inline int put_int_value(Bytes *out, int64_t number) {
    uint8_t *at = bytes_reserve(out, 1 + MAX_VARINT_BYTES);
    if (!at) return -1;
    bool is_small = number >= 0 && number < VALUE_SMALL_INT;
    *at++ = is_small ? (uint8_t)(VALUE_SMALL_INT + number) : VALUE_INT;
    if (!is_small) at = write_varint(at, (uint64_t)number << 1 ^ (uint64_t)(number >> 63));
    out->size = (size_t)(at - out->data);
    return 0;
}

int put_float_value(Bytes *out, double number);
int put_sized_value(Bytes *out, uint8_t tag, const void *data, size_t size);
int put_value(Bytes *out, PyObject *value, int depth);
PyObject *read_value(Source *source);
/* A fragment's key: the stored one if there is one, and otherwise the sort key's. */
PyObject *decode_key(const uint8_t *sort_key, size_t size, const uint8_t *stored,
                     size_t stored_size);

/* dates.c */
int dates_import(void);
int put_date_key(Bytes *out, PyObject *date);
int put_datetime_key(Bytes *out, PyObject *moment);
int put_date_value(Bytes *out, PyObject *date);
bool is_naive_or_utc(PyObject *moment);
int put_datetime_value(Bytes *out, PyObject *moment);
PyObject *read_date_value(Source *source);
PyObject *read_datetime_value(Source *source);

/* stream.c: the `values` of one call. `next` gives NULL with no exception at their end. */
typedef PyObject *(*NextValue)(PyObject *owner);
extern PyTypeObject ValuesType, IteratorType;
PyObject *values_open(PyObject *owner, NextValue next);
/* Cut `*values` off from its owner, and drop the reference. */
void values_expire(PyObject **values);

/* folds.c */
typedef enum { FOLD_NONE, FOLD_SUM, FOLD_MIN, FOLD_MAX } Fold;
int parse_fold(PyObject *name, Fold *fold);
PyObject *fold_values(Fold fold, PyObject *iterator);

/* sections.c: writing and finding fragments, as portable/fragments.py lays them out. */
typedef struct {
    Bytes pending;
    PyObject *write;
    PyObject *partition; /* When set, it is `write`'s first argument. */
} SectionWriter;

int section_put_head(SectionWriter *section, const uint8_t *sort_key, size_t size,
                     size_t group_size, const uint8_t *stored, size_t stored_size,
                     size_t values_size);
int section_put(SectionWriter *section, const uint8_t *data, size_t size);
int section_flush(SectionWriter *section);
PyObject *fragment_holding(PyObject *module, PyObject *args);

/* lines.c */
PyObject *rejoin_lines(PyObject *module, PyObject *args);
PyObject *line_hash(PyObject *module, PyObject *args);
uint32_t hash_line_key(const uint8_t *sort_key, size_t size);
int put_line_key(Bytes *out, const uint8_t *sort_key, size_t size);
int put_line_value(Bytes *out, Source *source);
PyObject *finish_lines(Bytes *out, int status);

/* plain.c: 1 if the key, a string or bytes, and the next value made a line, or 0 and nothing is
 * taken. */
int put_plain_line(Bytes *out, const Bytes *sort_key, Source *values, uint64_t values_size);

extern PyTypeObject PairBufferType, MergeType, BlocksType;
