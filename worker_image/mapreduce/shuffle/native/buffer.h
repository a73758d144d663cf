/* A map task's pairs in memory, gathered by sort key: see ../portable/buffer.py.
 *
 * A pair is encoded and queued (buffer.c, columns.c), then filed under its key (table.c). At a
 * spill the fragments are combined (combine.c), given partitions (partition.c), sorted (sort.c)
 * and written (drain.c). For a cache, each pair also goes to a journal as it is filed
 * (pair_journal.c).
 */
#pragma once

#include "native.h"

#define FRAGMENT_WEIGHT 88
#define MAX_PAIR_BYTES ((size_t)1 << 30)
/* Pairs are filed this many at a time, so that their cache misses overlap. */
#define QUEUE_PAIRS 32
#define QUEUE_BYTES ((size_t)1 << 16)
#define JOURNAL_FARTHEST 0xFFFF
#define JOURNALED_AS_BITS 29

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
    uint32_t journaled_as
        : JOURNALED_AS_BITS; /* The journal's `key_count` once it had this key, or 0. */
    _Alignas(8) uint8_t bytes[]; /* The sort key, the stored key and the first value. */
} Fragment;

/* More of one fragment's values. A fragment's chunks form a ring. */
typedef struct {
    Ref next;
    uint32_t size, capacity;
    uint8_t bytes[];
} Chunk;

typedef struct {
    uint32_t hash;
    Ref fragment;
} Cell;

typedef struct {
    Bytes fragments, chunks; /* Fragments lie in the order in which their keys first came. */
    Cell *cells;
    size_t cell_count, fragment_count;
    size_t weight, room; /* It is spilled when the first reaches the second. */
    bool first_bytes[256];
} Table;

/* A pair that is encoded but not yet filed. Its sort key and then its value are in `queue_bytes`.
 */
typedef struct {
    size_t start, key_size, group_size, value_size;
    uint32_t hash;
    NumberKind number_kind; /* When set, the value is `number`, and is not yet encoded. */
    Number number;
} Queued;

typedef struct {
    PyObject *write; /* NULL for no journal. */
    Bytes distances, keys, values;
    uint64_t key_count;
} Journal;

typedef struct {
    PyObject_HEAD
    Order order;
    Fold fold;
    Py_ssize_t pairs;
    Table table;
    Journal journal;
    Bytes queue_bytes, scratch;
    Queued queued[QUEUE_PAIRS];
    size_t queued_count;
    Source combining; /* The values that a combiner is reading. */
} PairBuffer;

static inline Fragment *fragment_at(const Table *table, Ref ref) {
    return (Fragment *)(table->fragments.data + 8 * (size_t)(ref - 1));
}

static inline Chunk *chunk_at(const Table *table, Ref ref) {
    return (Chunk *)(table->chunks.data + 8 * (size_t)(ref - 1));
}

static inline size_t whole_words(size_t size) { return (size + 7) / 8; }

static inline Ref first_fragment(const Table *table) { return table->fragment_count ? 1 : 0; }

static inline Ref fragment_after(const Table *table, Ref ref) {
    const Fragment *fragment = fragment_at(table, ref);
    size_t size =
        sizeof *fragment + fragment->key_size + fragment->stored_size + fragment->first_size;
    size_t next = ref + whole_words(size);
    return 8 * (next - 1) < table->fragments.size ? (Ref)next : 0;
}

static inline size_t first_value_size(const Fragment *fragment) {
    return fragment->first_dropped ? 0 : fragment->first_size;
}

static inline bool has_encoded_values(const Fragment *fragment) {
    return first_value_size(fragment) || fragment->last_chunk;
}

static inline Chunk *first_chunk(const Table *table, const Fragment *fragment) {
    return fragment->last_chunk ? chunk_at(table, chunk_at(table, fragment->last_chunk)->next)
                                : NULL;
}

static inline Chunk *chunk_after(const Table *table, const Fragment *fragment, const Chunk *chunk) {
    return chunk == chunk_at(table, fragment->last_chunk) ? NULL : chunk_at(table, chunk->next);
}

static inline const uint8_t *first_value(const Fragment *fragment) {
    return fragment->bytes + fragment->key_size + fragment->stored_size;
}

static inline PyObject *fragment_key(const Fragment *fragment) {
    return decode_key(fragment->bytes, fragment->key_size, fragment->bytes + fragment->key_size,
                      fragment->stored_size);
}

static inline int put_number(Bytes *out, NumberKind kind, Number number) {
    if (kind == NO_NUMBER) return 0;
    return kind == INT_NUMBER ? put_int_value(out, number.integer)
                              : put_float_value(out, number.real);
}

/* buffer.c. To queue a pair: begin it, put its key, end the key, put its value, and end it. */
static inline Queued *begin_pair(PairBuffer *self) {
    Queued *pair = &self->queued[self->queued_count];
    *pair = (Queued){.start = self->queue_bytes.size};
    return pair;
}
static inline int queue_string_key(PairBuffer *self, Queued *pair, uint8_t tag, const uint8_t *key,
                                   size_t size) {
    if (bytes_put_byte(&self->queue_bytes, tag) < 0 ||
        put_escaped(&self->queue_bytes, key, size) < 0)
        return -1;
    if (self->order.descending & 1) bytes_invert_from(&self->queue_bytes, pair->start);
    pair->key_size = pair->group_size = self->queue_bytes.size - pair->start;
    return 0;
}
int queue_key(PairBuffer *self, Queued *pair, PyObject *key, PyObject **key_to_store);
int queue_value(PairBuffer *self, Queued *pair, PyObject *value);
int end_pair(PairBuffer *self, Queued *pair, PyObject *key_to_store, PyObject *spill);
PyObject *finish_adding(PairBuffer *self, int status);

/* arena.c */
/* An arena that outgrows this takes the table's whole room at once. Only what it uses is resident.
 */
#define SMALL_ARENA ((size_t)1 << 20)
int arena_take_room(Table *table, Bytes *arena);
void free_arenas(Table *table);
PyObject *free_spare_arena(PyObject *module, PyObject *ignored);

/* table.c */
/* File the queued pairs. `key_to_store` is the last one's key, if that is not plain. */
int file_queued(PairBuffer *self, PyObject *key_to_store);
int append_values(Table *table, Fragment *fragment, const uint8_t *padded_data, size_t size);
void table_forget_cells(Table *table);
void table_clear(Table *table);

/* pair_journal.c */
int journal_key(PairBuffer *self, Fragment *fragment, PyObject *key_to_store);
int journal_write_if_full(Journal *journal);
void journal_free(Journal *journal);
PyObject *buffer_end_journal(PairBuffer *self, PyObject *ignored);
PyObject *journaled_pairs(PyObject *module, PyObject *args);

/* sort.c */
typedef struct {
    uint64_t word;
    Ref fragment;
    uint32_t partition;
} SortItem;

/* Each `word` is the start of its fragment's key. `spare` is as long as `items`. */
int sort_items(const Table *table, SortItem *items, SortItem *spare, size_t count);

/* partition.c */
void crc_prepare(void);
PyObject *group_of(const PairBuffer *self, const Fragment *fragment);
Py_ssize_t partition_of(const PairBuffer *self, const Fragment *fragment, Py_ssize_t partitions,
                        PyObject *partitioner);
/* Give sorted items their partitions, with one search for each boundary and none for each key. */
int cut_into_ranges(const Table *table, SortItem *items, size_t count, PyObject *boundaries);

PyObject *buffer_add_columns(PairBuffer *self, PyObject *args);
PyObject *buffer_add_lines(PairBuffer *self, PyObject *args);
PyObject *buffer_combine(PairBuffer *self, PyObject *args);
PyObject *buffer_drain(PairBuffer *self, PyObject *args);
