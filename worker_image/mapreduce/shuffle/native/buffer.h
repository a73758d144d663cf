/* A map task's pairs in memory, gathered by sort key: see ../portable/buffer.py.
 *
 * A pair is encoded and staged (buffer.c, columns.c), then filed under its key (table.c). At a
 * spill the entries are combined (combine.c), given partitions (partition.c), sorted (sort.c)
 * and written (drain.c). For a cache, each pair also goes to a log as it is filed (pair_log.c).
 */
#pragma once

#include "native.h"

#define ENTRY_WEIGHT 88
#define MAX_PAIR_BYTES ((size_t)1 << 30)
/* Pairs are filed this many at a time, so that their cache misses overlap. */
#define STAGE_PAIRS 32
#define STAGE_BYTES ((size_t)1 << 16)
#define LOG_FARTHEST 0xFFFF
#define LOGGED_AS_BITS 29

/* A place in an arena, counted in words from 1, because arenas move as they grow. 0 is none. */
typedef uint32_t Ref;

typedef enum { NO_NUMBER, INT_NUMBER, FLOAT_NUMBER } NumberKind;

typedef union {
    int64_t integer;
    double real;
} Number;

/* One sort key. Its values are `number`, then the first value, then the chunks. */
typedef struct {
    Number number;
    uint32_t key_size, group_size, stored_size, first_size;
    Ref last_chunk;
    uint32_t number_kind : 2, first_dropped : 1;
    uint32_t logged_as : LOGGED_AS_BITS; /* The log's `key_count` once it had this key, or 0. */
    _Alignas(8) uint8_t bytes[]; /* The sort key, the stored key and the first value. */
} Entry;

/* More of one entry's values. An entry's chunks form a ring. */
typedef struct {
    Ref next;
    uint32_t size, capacity;
    uint8_t bytes[];
} Chunk;

typedef struct {
    uint32_t hash;
    Ref entry;
} Slot;

typedef struct {
    Bytes entries, chunks; /* Entries lie in the order in which their keys first came. */
    Slot *slots;
    size_t slot_count, entry_count;
    size_t weight, room; /* It is spilled when the first reaches the second. */
    bool first_bytes[256];
} Table;

/* A pair that is encoded but not yet filed. Its sort key and then its value are in `staging`. */
typedef struct {
    size_t start, key_size, group_size, value_size;
    uint32_t hash;
    NumberKind number_kind; /* When set, the value is `number`, and is not yet encoded. */
    Number number;
} Staged;

typedef struct {
    PyObject *write; /* NULL for no log. */
    Bytes distances, keys, values;
    uint64_t key_count;
} Log;

typedef struct {
    PyObject_HEAD
    Order order;
    Fold fold;
    Py_ssize_t pairs;
    Table table;
    Log log;
    Bytes staging, scratch;
    Staged staged[STAGE_PAIRS];
    size_t staged_count;
    Source combining; /* The values that a combiner is reading. */
} PairBuffer;

static inline Entry *entry_at(const Table *table, Ref ref) {
    return (Entry *)(table->entries.data + 8 * (size_t)(ref - 1));
}

static inline Chunk *chunk_at(const Table *table, Ref ref) {
    return (Chunk *)(table->chunks.data + 8 * (size_t)(ref - 1));
}

static inline size_t whole_words(size_t size) { return (size + 7) / 8; }

static inline Ref first_entry(const Table *table) { return table->entry_count ? 1 : 0; }

static inline Ref entry_after(const Table *table, Ref ref) {
    const Entry *entry = entry_at(table, ref);
    size_t size = sizeof *entry + entry->key_size + entry->stored_size + entry->first_size;
    size_t next = ref + whole_words(size);
    return 8 * (next - 1) < table->entries.size ? (Ref)next : 0;
}

static inline size_t first_value_size(const Entry *entry) {
    return entry->first_dropped ? 0 : entry->first_size;
}

static inline bool has_encoded_values(const Entry *entry) {
    return first_value_size(entry) || entry->last_chunk;
}

static inline Chunk *first_chunk(const Table *table, const Entry *entry) {
    return entry->last_chunk ? chunk_at(table, chunk_at(table, entry->last_chunk)->next) : NULL;
}

static inline Chunk *chunk_after(const Table *table, const Entry *entry, const Chunk *chunk) {
    return chunk == chunk_at(table, entry->last_chunk) ? NULL : chunk_at(table, chunk->next);
}

static inline const uint8_t *first_value(const Entry *entry) {
    return entry->bytes + entry->key_size + entry->stored_size;
}

static inline PyObject *entry_key(const Entry *entry) {
    return decode_key(entry->bytes, entry->key_size, entry->bytes + entry->key_size,
                      entry->stored_size);
}

static inline int put_number(Bytes *out, NumberKind kind, Number number) {
    if (kind == NO_NUMBER) return 0;
    return kind == INT_NUMBER ? put_int_value(out, number.integer)
                              : put_float_value(out, number.real);
}

/* buffer.c. To stage a pair: begin it, put its key, end the key, put its value, and end it. */
static inline Staged *begin_pair(PairBuffer *self) {
    Staged *pair = &self->staged[self->staged_count];
    *pair = (Staged){.start = self->staging.size};
    return pair;
}
static inline int stage_string_key(PairBuffer *self, Staged *pair, uint8_t tag, const uint8_t *key,
                                   size_t size) {
    if (bytes_put_byte(&self->staging, tag) < 0 || put_escaped(&self->staging, key, size) < 0)
        return -1;
    if (self->order.descending & 1) bytes_invert_from(&self->staging, pair->start);
    pair->key_size = pair->group_size = self->staging.size - pair->start;
    return 0;
}
int stage_key(PairBuffer *self, Staged *pair, PyObject *key, PyObject **key_to_store);
int stage_value(PairBuffer *self, Staged *pair, PyObject *value);
int end_pair(PairBuffer *self, Staged *pair, PyObject *key_to_store, PyObject *spill);
PyObject *finish_adding(PairBuffer *self, int status);

/* table.c */
/* File the staged pairs. `key_to_store` is the last one's key, if that is not plain. */
int file_staged(PairBuffer *self, PyObject *key_to_store);
int append_values(Table *table, Entry *entry, const uint8_t *padded_data, size_t size);
void table_forget_slots(Table *table);
void table_clear(Table *table);

/* pair_log.c */
int log_key(PairBuffer *self, Entry *entry, PyObject *key_to_store);
int log_write_if_full(Log *log);
void log_free(Log *log);
PyObject *buffer_end_log(PairBuffer *self, PyObject *ignored);
PyObject *logged_pairs(PyObject *module, PyObject *args);

/* sort.c */
typedef struct {
    uint64_t word;
    Ref entry;
    uint32_t partition;
} SortItem;

/* Each `word` is the start of its entry's key. `spare` is as long as `items`. */
int sort_items(const Table *table, SortItem *items, SortItem *spare, size_t count);

/* partition.c */
void crc_prepare(void);
PyObject *group_of(const PairBuffer *self, const Entry *entry);
Py_ssize_t partition_of(const PairBuffer *self, const Entry *entry, Py_ssize_t partitions,
                        PyObject *partitioner);

PyObject *buffer_add_columns(PairBuffer *self, PyObject *args);
PyObject *buffer_add_lines(PairBuffer *self, PyObject *args);
PyObject *buffer_combine(PairBuffer *self, PyObject *args);
PyObject *buffer_drain(PairBuffer *self, PyObject *args);
