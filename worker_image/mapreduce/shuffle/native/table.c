/* The hash table that files each pair under its sort key. */
#include "buffer.h"

#define FIRST_SLOT_COUNT 1024
#define MAX_CHUNK_GROWTH 32768
/* An arena that outgrows this takes the table's whole room at once. Only what it uses is resident. */
#define SMALL_ARENA ((size_t)1 << 20)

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

static int grow_slots(Table *table) {
    size_t count = Py_MAX(2 * table->slot_count, FIRST_SLOT_COUNT);
    Slot *slots = PyMem_RawCalloc(count, sizeof *slots);
    if (!slots) {
        PyErr_NoMemory();
        return -1;
    }
    prefer_huge_pages(slots, count * sizeof *slots);
    for (size_t i = 0; i < table->slot_count; i++) {
        if (!table->slots[i].entry) continue;
        size_t at = table->slots[i].hash & (count - 1);
        while (slots[at].entry) at = (at + 1) & (count - 1);
        slots[at] = table->slots[i];
    }
    PyMem_RawFree(table->slots);
    table->slots = slots;
    table->slot_count = count;
    return 0;
}

/* 0 on failure. */
static Ref allocate(const Table *table, Bytes *arena, size_t size) {
    size_t words = whole_words(size), ref = arena->size / 8 + 1;
    if (ref + words > UINT32_MAX) {
        PyErr_NoMemory();
        return 0;
    }
    if (arena->size + size > SMALL_ARENA && arena->capacity < table->room) {
        if (!bytes_reserve(arena, table->room + table->room / 4)) return 0;
        prefer_huge_pages(arena->data, arena->capacity);
    }
    if (!bytes_reserve(arena, 8 * words)) return 0;
    arena->size += 8 * words;
    return (Ref)ref;
}

int append_values(Table *table, Entry *entry, const uint8_t *data, size_t size) {
    size_t capacity = 20;
    if (entry->last_chunk) {
        Chunk *last = chunk_at(table, entry->last_chunk);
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
    if (entry->last_chunk) {
        Chunk *last = chunk_at(table, entry->last_chunk);
        chunk->next = last->next;
        last->next = ref;
    }
    entry->last_chunk = ref;
    return 0;
}

static int add_entry(PairBuffer *self, Slot *slot, const Staged *pair, PyObject *key_to_store) {
    Table *table = &self->table;
    Bytes *stored = &self->scratch;
    stored->size = 0;
    if (key_to_store && put_value(stored, key_to_store, 0) < 0) return -1;
    size_t size = pair->key_size + stored->size + pair->value_size;
    Ref ref = allocate(table, &table->entries, sizeof(Entry) + size);
    if (!ref) return -1;
    Entry *entry = entry_at(table, ref);
    *entry = (Entry){.number = pair->number,
                     .number_kind = (uint8_t)pair->number_kind,
                     .key_size = (uint32_t)pair->key_size,
                     .group_size = (uint32_t)pair->group_size,
                     .stored_size = (uint32_t)stored->size,
                     .first_size = (uint32_t)pair->value_size};
    const uint8_t *key = self->staging.data + pair->start;
    if (stored->size) {
        memcpy(entry->bytes, key, pair->key_size);
        memcpy(entry->bytes + pair->key_size, stored->data, stored->size);
        memcpy((uint8_t *)first_value(entry), key + pair->key_size, pair->value_size);
    } else {
        memcpy(entry->bytes, key, size);
    }
    *slot = (Slot){pair->hash, ref};
    table->entry_count++;
    table->weight += ENTRY_WEIGHT + size;
    table->first_bytes[key[0]] = true;
    return 0;
}

/* Whether the pair's number could be folded into the entry's own. */
static inline bool fold_number(Fold fold, Entry *entry, const Staged *pair) {
    if (has_encoded_values(entry) || entry->number_kind != pair->number_kind) return false;
    if (pair->number_kind == INT_NUMBER) {
        int64_t held = entry->number.integer, value = pair->number.integer;
        if (fold == FOLD_SUM && __builtin_add_overflow(held, value, &value)) return false;
        if (fold == FOLD_SUM || (fold == FOLD_MIN ? value < held : value > held))
            entry->number.integer = value;
    } else {
        double held = entry->number.real, value = pair->number.real;
        if (fold == FOLD_SUM)
            entry->number.real = held + value;
        else if (fold == FOLD_MIN ? !isnan(value) && (isnan(held) || value < held)
                                  : !isnan(held) && (isnan(value) || value > held))
            entry->number.real = value;
    }
    return true;
}

static inline int add_to_entry(PairBuffer *self, Entry *entry, const Staged *pair) {
    const uint8_t *value = self->staging.data + pair->start + pair->key_size;
    size_t size = pair->value_size;
    if (pair->number_kind) {
        if (fold_number(self->fold, entry, pair)) return 0;
        self->scratch.size = 0;
        if (put_number(&self->scratch, pair->number_kind, pair->number) < 0) return -1;
        value = self->scratch.data;
        size = self->scratch.size;
    }
    self->table.weight += size + size / 2; /* Chunks have headers and spare room. */
    return append_values(&self->table, entry, value, size);
}

static inline __attribute__((always_inline)) int log_pair(PairBuffer *self, Entry *entry,
                                                          const Staged *pair,
                                                          PyObject *key_to_store) {
    Log *log = &self->log;
    uint64_t distance = log->key_count + 1 - entry->logged_as;
    if (key_to_store || distance > LOG_FARTHEST) {
        if (log_key(self, entry, key_to_store) < 0) return -1;
        distance = 0;
    }
    if (bytes_put(&log->distances, &distance, 2) < 0) return -1;
    if (pair->number_kind) return put_number(&log->values, pair->number_kind, pair->number);
    return bytes_put(&log->values, self->staging.data + pair->start + pair->key_size,
                     pair->value_size);
}

static inline int file_pair(PairBuffer *self, const Staged *pair, PyObject *key_to_store) {
    Table *table = &self->table;
    const uint8_t *key = self->staging.data + pair->start;
    size_t mask = table->slot_count - 1;
    for (size_t at = pair->hash & mask;; at = (at + 1) & mask) {
        Slot *slot = &table->slots[at];
        if (!slot->entry) {
            if (add_entry(self, slot, pair, key_to_store) < 0) return -1;
            if (!self->log.write) return 0;
            return log_pair(self, entry_at(table, slot->entry), pair, key_to_store);
        }
        if (slot->hash != pair->hash) continue;
        Entry *entry = entry_at(table, slot->entry);
        if (entry->key_size != pair->key_size || !same_padded(entry->bytes, key, pair->key_size))
            continue;
        if (self->log.write && log_pair(self, entry, pair, key_to_store) < 0) return -1;
        return add_to_entry(self, entry, pair);
    }
}

/* Fetch the staged pairs' slots, then their entries, then their chunks, each all at once. */
static void hash_and_prefetch(PairBuffer *self) {
    const Table *table = &self->table;
    size_t mask = table->slot_count - 1, found_count = 0;
    const Entry *found[STAGE_PAIRS];
    Staged *end = self->staged + self->staged_count;
    for (Staged *pair = self->staged; pair < end; pair++) {
        pair->hash = hash_key(self->staging.data + pair->start, pair->key_size);
        __builtin_prefetch(&table->slots[pair->hash & mask]);
    }
    for (Staged *pair = self->staged; pair < end; pair++) {
        Slot slot = table->slots[pair->hash & mask];
        /* An empty slot gives an address that is of no use, which costs less than a branch. */
        uintptr_t entry = (uintptr_t)table->entries.data + 8 * (size_t)slot.entry - 8;
        __builtin_prefetch((const void *)entry);
        __builtin_prefetch((const void *)(entry + sizeof(Entry) + 15));
        found[found_count] = (const Entry *)entry;
        found_count += slot.entry != 0;
    }
    for (size_t i = 0; !self->fold && i < found_count; i++)
        if (found[i]->last_chunk) __builtin_prefetch(chunk_at(table, found[i]->last_chunk));
}

int file_staged(PairBuffer *self, PyObject *key_to_store) {
    Table *table = &self->table;
    size_t count = self->staged_count;
    int status = 0;
    if (count && 2 * (table->entry_count + count) > table->slot_count) status = grow_slots(table);
    if (!status) hash_and_prefetch(self);
    for (size_t i = 0; !status && i < count; i++)
        status = file_pair(self, &self->staged[i], i + 1 == count ? key_to_store : NULL);
    self->staged_count = self->staging.size = 0;
    if (self->staging.capacity > 64 * STAGE_BYTES) bytes_free(&self->staging);
    return status;
}

void table_forget_slots(Table *table) {
    PyMem_RawFree(table->slots);
    table->slots = NULL;
    table->slot_count = 0;
}

void table_clear(Table *table) {
    table_forget_slots(table);
    bytes_free(&table->entries);
    bytes_free(&table->chunks);
    table->entry_count = table->weight = 0;
}
