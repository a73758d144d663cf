/* The hash table that files each pair under its sort key. */
#include "buffer.h"

#define FIRST_CELL_COUNT 1024
#define MAX_CHUNK_GROWTH 32768

static inline uint64_t mix(uint64_t word) {
    __uint128_t product = (__uint128_t)word * UINT64_C(0x9E3779B97F4A7C15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint32_t hash_key(const uint8_t *key, size_t size) {
    uint64_t hash = UINT64_C(0xA0761D6478BD642F);
    for (; size > 16; key += 8, size -= 8) hash = mix(hash ^ load_word(key));
    TwoWords last = load_start(key, size);
    return (uint32_t)mix(mix(mix(hash ^ (uint64_t)last) ^ (uint64_t)(last >> 64)));
}

static int grow_cells(Table *table) {
    size_t count = Py_MAX(2 * table->cell_count, FIRST_CELL_COUNT);
    Cell *cells = PyMem_RawCalloc(count, sizeof *cells);
    if (!cells) {
        PyErr_NoMemory();
        return -1;
    }
    prefer_huge_pages(cells, count * sizeof *cells);
    /* Half of them are empty, which no branch could predict. */
    size_t used = 0;
    for (size_t i = 0; i < table->cell_count; i++) {
        table->cells[used] = table->cells[i];
        used += table->cells[used].fragment != 0;
    }
    for (size_t i = 0; i < used; i++) {
        size_t at = table->cells[i].hash & (count - 1);
        while (cells[at].fragment) at = (at + 1) & (count - 1);
        cells[at] = table->cells[i];
    }
    PyMem_RawFree(table->cells);
    table->cells = cells;
    table->cell_count = count;
    return 0;
}

/* 0 on failure. */
static Ref allocate(Table *table, Bytes *arena, size_t size) {
    size_t words = whole_words(size), ref = arena->size / 8 + 1;
    if (ref + words > UINT32_MAX) {
        PyErr_NoMemory();
        return 0;
    }
    if (arena->size + size > SMALL_ARENA && arena->capacity < table->room &&
        arena_take_room(table, arena) < 0)
        return 0;
    if (!bytes_reserve(arena, 8 * words)) return 0;
    arena->size += 8 * words;
    return (Ref)ref;
}

int append_values(Table *table, Fragment *fragment, const uint8_t *data, size_t size) {
    size_t capacity = 20;
    if (fragment->last_chunk) {
        Chunk *last = chunk_at(table, fragment->last_chunk);
        size_t fits = Py_MIN(size, last->capacity - last->size);
        /* A short value is copied as one word, which saves a call. */
        if (size <= 8 && last->size + 8 <= last->capacity)
            memcpy(last->bytes + last->size, data, 8);
        else
            memcpy(last->bytes + last->size, data, fits);
        last->size += (uint32_t)fits;
        if (fits == size) return 0;
        data += fits;
        size -= fits;
        /* Slow growth leaves little room unused. */
        capacity += Py_MIN(last->capacity + last->capacity / 4, MAX_CHUNK_GROWTH);
    }
    capacity = Py_MAX(capacity, size);
    Ref ref = allocate(table, &table->chunks, sizeof(Chunk) + capacity);
    if (!ref) return -1;
    Chunk *chunk = chunk_at(table, ref);
    *chunk = (Chunk){.next = ref, .size = (uint32_t)size, .capacity = (uint32_t)capacity};
    memcpy(chunk->bytes, data, size);
    if (fragment->last_chunk) {
        Chunk *last = chunk_at(table, fragment->last_chunk);
        chunk->next = last->next;
        last->next = ref;
    }
    fragment->last_chunk = ref;
    return 0;
}

static int add_fragment(PairBuffer *self, Cell *cell, const Queued *pair, PyObject *key_to_store) {
    Table *table = &self->table;
    Bytes *stored = &self->scratch;
    stored->size = 0;
    if (key_to_store && put_value(stored, key_to_store, 0) < 0) return -1;
    size_t size = pair->key_size + stored->size + pair->value_size;
    Ref ref = allocate(table, &table->fragments, sizeof(Fragment) + size);
    if (!ref) return -1;
    Fragment *fragment = fragment_at(table, ref);
    *fragment = (Fragment){.number = pair->number,
                     .number_kind = (uint8_t)pair->number_kind,
                     .key_size = (uint32_t)pair->key_size,
                     .group_size = (uint32_t)pair->group_size,
                     .stored_size = (uint32_t)stored->size,
                     .first_size = (uint32_t)pair->value_size};
    const uint8_t *key = self->queue_bytes.data + pair->start;
    if (stored->size) {
        memcpy(fragment->bytes, key, pair->key_size);
        memcpy(fragment->bytes + pair->key_size, stored->data, stored->size);
        memcpy((uint8_t *)first_value(fragment), key + pair->key_size, pair->value_size);
    } else {
        memcpy(fragment->bytes, key, size);
    }
    *cell = (Cell){pair->hash, ref};
    table->fragment_count++;
    table->weight += FRAGMENT_WEIGHT + size;
    table->first_bytes[key[0]] = true;
    return 0;
}

/* Whether the pair's number could be folded into the fragment's own. */
static inline bool fold_number(Fold fold, Fragment *fragment, const Queued *pair) {
    if (has_encoded_values(fragment) || fragment->number_kind != pair->number_kind) return false;
    if (pair->number_kind == INT_NUMBER) {
        int64_t held = fragment->number.integer, value = pair->number.integer;
        if (fold == FOLD_SUM && __builtin_add_overflow(held, value, &value)) return false;
        if (fold == FOLD_SUM || (fold == FOLD_MIN ? value < held : value > held))
            fragment->number.integer = value;
    } else {
        double held = fragment->number.real, value = pair->number.real;
        if (fold == FOLD_SUM)
            fragment->number.real = held + value;
        else if (fold == FOLD_MIN ? !isnan(value) && (isnan(held) || value < held)
                                  : !isnan(held) && (isnan(value) || value > held))
            fragment->number.real = value;
    }
    return true;
}

static inline int add_to_fragment(PairBuffer *self, Fragment *fragment, const Queued *pair) {
    const uint8_t *value = self->queue_bytes.data + pair->start + pair->key_size;
    size_t size = pair->value_size;
    if (pair->number_kind) {
        if (fold_number(self->fold, fragment, pair)) return 0;
        self->scratch.size = 0;
        if (put_number(&self->scratch, pair->number_kind, pair->number) < 0) return -1;
        value = self->scratch.data;
        size = self->scratch.size;
    }
    self->table.weight += size + size / 2; /* Chunks have headers and spare room. */
    return append_values(&self->table, fragment, value, size);
}

static inline __attribute__((always_inline)) int journal_pair(PairBuffer *self, Fragment *fragment,
                                                          const Queued *pair,
                                                          PyObject *key_to_store) {
    Journal *journal = &self->journal;
    uint64_t distance = journal->key_count + 1 - fragment->journaled_as;
    if (key_to_store || distance > JOURNAL_FARTHEST) {
        if (journal_key(self, fragment, key_to_store) < 0) return -1;
        distance = 0;
    }
    if (bytes_put(&journal->distances, &distance, 2) < 0) return -1;
    if (pair->number_kind) return put_number(&journal->values, pair->number_kind, pair->number);
    return bytes_put(&journal->values, self->queue_bytes.data + pair->start + pair->key_size,
                     pair->value_size);
}

static inline int file_pair(PairBuffer *self, const Queued *pair, PyObject *key_to_store) {
    Table *table = &self->table;
    const uint8_t *key = self->queue_bytes.data + pair->start;
    size_t mask = table->cell_count - 1;
    for (size_t at = pair->hash & mask;; at = (at + 1) & mask) {
        Cell *cell = &table->cells[at];
        if (!cell->fragment) {
            if (add_fragment(self, cell, pair, key_to_store) < 0) return -1;
            if (!self->journal.write) return 0;
            return journal_pair(self, fragment_at(table, cell->fragment), pair, key_to_store);
        }
        if (cell->hash != pair->hash) continue;
        Fragment *fragment = fragment_at(table, cell->fragment);
        if (fragment->key_size != pair->key_size ||
            !same_padded(fragment->bytes, key, pair->key_size))
            continue;
        if (self->journal.write && journal_pair(self, fragment, pair, key_to_store) < 0) return -1;
        return add_to_fragment(self, fragment, pair);
    }
}

/* Fetch the queued pairs' cells, then their fragments, then their chunks, each all at once. */
static void hash_and_prefetch(PairBuffer *self) {
    const Table *table = &self->table;
    size_t mask = table->cell_count - 1, found_count = 0;
    const Fragment *found[QUEUE_PAIRS];
    Queued *end = self->queued + self->queued_count;
    for (Queued *pair = self->queued; pair < end; pair++) {
        pair->hash = hash_key(self->queue_bytes.data + pair->start, pair->key_size);
        __builtin_prefetch(&table->cells[pair->hash & mask]);
    }
    for (Queued *pair = self->queued; pair < end; pair++) {
        Cell cell = table->cells[pair->hash & mask];
        /* An empty cell gives an address that is of no use, which costs less than a branch. */
        uintptr_t fragment = (uintptr_t)table->fragments.data + 8 * (size_t)cell.fragment - 8;
        __builtin_prefetch((const void *)fragment);
        __builtin_prefetch((const void *)(fragment + sizeof(Fragment) + 15));
        found[found_count] = (const Fragment *)fragment;
        found_count += cell.fragment != 0;
    }
    for (size_t i = 0; !self->fold && i < found_count; i++)
        if (found[i]->last_chunk) __builtin_prefetch(chunk_at(table, found[i]->last_chunk));
}

int file_queued(PairBuffer *self, PyObject *key_to_store) {
    Table *table = &self->table;
    size_t count = self->queued_count;
    int status = 0;
    if (count && 2 * (table->fragment_count + count) > table->cell_count)
        status = grow_cells(table);
    if (!status) hash_and_prefetch(self);
    for (size_t i = 0; !status && i < count; i++)
        status = file_pair(self, &self->queued[i], i + 1 == count ? key_to_store : NULL);
    self->queued_count = self->queue_bytes.size = 0;
    if (self->queue_bytes.capacity > 64 * QUEUE_BYTES) bytes_free(&self->queue_bytes);
    return status;
}

void table_forget_cells(Table *table) {
    PyMem_RawFree(table->cells);
    table->cells = NULL;
    table->cell_count = 0;
}

void table_clear(Table *table) {
    table_forget_cells(table);
    free_arenas(table);
    table->fragment_count = table->weight = 0;
}
