/* Emptying the buffer: one sorted run for each partition that has entries. */
#include "buffer.h"

#define PREFETCH_AHEAD 16

typedef struct {
    PairBuffer *buffer;
    RunWriter run;
    Bytes stored_key;
    SortItem *items, *spare;
    size_t count;
} Drain;

/* Fill `items` with the entries that have values, in order of partition. */
static int partition_entries(Drain *self, Py_ssize_t partitions, PyObject *partitioner) {
    const Table *table = &self->buffer->table;
    uint32_t *starts = PyMem_Calloc((size_t)partitions + 1, sizeof *starts);
    self->items = PyMem_RawMalloc(table->entry_count * sizeof(SortItem));
    self->spare = PyMem_RawMalloc(table->entry_count * sizeof(SortItem));
    int status = starts && self->items && self->spare ? 0 : -1;
    if (status < 0) PyErr_NoMemory();
    prefer_huge_pages(self->items, table->entry_count * sizeof(SortItem));
    prefer_huge_pages(self->spare, table->entry_count * sizeof(SortItem));
    for (Ref ref = first_entry(table); !status && ref; ref = entry_after(table, ref)) {
        const Entry *entry = entry_at(table, ref);
        __builtin_prefetch((const char *)entry + 1024);
        if (!entry->number_kind && !has_encoded_values(entry)) continue;
        Py_ssize_t partition = partition_of(self->buffer, entry, partitions, partitioner);
        if (partition < 0) {
            status = -1;
            break;
        }
        starts[partition + 1]++;
        uint64_t word = sorting_word(entry->bytes, entry->key_size);
        self->spare[self->count++] = (SortItem){word, ref, (uint32_t)partition};
    }
    if (!status) {
        for (Py_ssize_t i = 1; i < partitions; i++) starts[i] += starts[i - 1];
        for (size_t i = 0; i < self->count; i++)
            self->items[starts[self->spare[i].partition]++] = self->spare[i];
    }
    PyMem_Free(starts);
    return status;
}

static int write_entry(Drain *self, const Entry *entry) {
    const Table *table = &self->buffer->table;
    RunWriter *run = &self->run;
    Bytes *number = &self->buffer->scratch;
    number->size = 0;
    if (put_number(number, entry->number_kind, entry->number) < 0) return -1;
    size_t size = number->size + first_value_size(entry);
    for (Chunk *chunk = first_chunk(table, entry); chunk; chunk = chunk_after(table, entry, chunk))
        size += chunk->size;
    if (run_put_head(run, entry->bytes, entry->key_size, entry->group_size, self->stored_key.data,
                     self->stored_key.size, size) < 0 ||
        run_put(run, number->data, number->size) < 0 ||
        run_put(run, first_value(entry), first_value_size(entry)) < 0)
        return -1;
    for (Chunk *chunk = first_chunk(table, entry); chunk; chunk = chunk_after(table, entry, chunk))
        if (run_put(run, chunk->bytes, chunk->size) < 0) return -1;
    self->stored_key.size = 0;
    return 0;
}

/* Give the end of the group that starts at `item`, and its entry that came first. */
static const SortItem *find_group(const Drain *self, const SortItem *item, const SortItem *end,
                                  Ref *earliest) {
    const Table *table = &self->buffer->table;
    const Entry *first = entry_at(table, *earliest = item->entry);
    while (++item < end && self->buffer->order.group_by) {
        const Entry *entry = entry_at(table, item->entry);
        if (entry->group_size != first->group_size ||
            !same_padded(entry->bytes, first->bytes, first->group_size))
            break;
        *earliest = Py_MIN(*earliest, item->entry);
    }
    return item;
}

static int store_group_key(Drain *self, const Entry *earliest) {
    if (!earliest->stored_size) return 0;
    if (!self->buffer->order.group_by)
        return bytes_put(&self->stored_key, earliest->bytes + earliest->key_size,
                         earliest->stored_size);
    PyObject *group = group_of(self->buffer, earliest);
    int status = group ? put_value(&self->stored_key, group, 0) : -1;
    Py_XDECREF(group);
    return status;
}

/* GCC drops the call of a function that only prefetches, unless it is inlined first. */
static inline __attribute__((always_inline)) void prefetch_entries(const Drain *self,
                                                                   const SortItem *item) {
    if (item + PREFETCH_AHEAD >= self->items + self->count) return;
    const Table *table = &self->buffer->table;
    const char *far = (const char *)entry_at(table, item[PREFETCH_AHEAD].entry);
    for (int line = 0; line < 3; line++) __builtin_prefetch(far + 64 * line);
    const Entry *near = entry_at(table, item[PREFETCH_AHEAD / 2].entry);
    if (near->last_chunk) __builtin_prefetch(chunk_at(table, near->last_chunk));
}

static int write_run(Drain *self, SortItem *start, const SortItem *end) {
    const Table *table = &self->buffer->table;
    Py_XSETREF(self->run.partition, PyLong_FromUnsignedLong(start->partition));
    if (!self->run.partition || sort_items(table, start, self->spare, (size_t)(end - start)) < 0)
        return -1;
    for (const SortItem *item = start; item < end;) {
        Ref earliest;
        const SortItem *group_end = find_group(self, item, end, &earliest);
        if (store_group_key(self, entry_at(table, earliest)) < 0) return -1;
        for (; item < group_end; item++) {
            prefetch_entries(self, item);
            if (write_entry(self, entry_at(table, item->entry)) < 0) return -1;
        }
    }
    return run_flush(&self->run);
}

PyObject *buffer_drain(PairBuffer *buffer, PyObject *args) {
    Drain self = {.buffer = buffer};
    Py_ssize_t partitions;
    PyObject *partitioner;
    if (!PyArg_ParseTuple(args, "nOO", &partitions, &partitioner, &self.run.write)) return NULL;
    if (partitions < 1) return PyErr_Format(PyExc_ValueError, "there must be a partition");
    table_forget_slots(&buffer->table);
    int status = partition_entries(&self, partitions, partitioner);
    for (size_t start = 0, end = 0; !status && start < self.count; start = end) {
        while (end < self.count && self.items[end].partition == self.items[start].partition) end++;
        status = write_run(&self, self.items + start, self.items + end);
    }
    Py_XDECREF(self.run.partition);
    bytes_free(&self.run.pending);
    bytes_free(&self.stored_key);
    PyMem_RawFree(self.items);
    PyMem_RawFree(self.spare);
    table_clear(&buffer->table);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}
