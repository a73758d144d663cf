/* Emptying the buffer: one sorted section for each partition that has fragments. */
#include "buffer.h"

#define PREFETCH_AHEAD 16

typedef struct {
    PairBuffer *buffer;
    SectionWriter section;
    Bytes stored_key;
    SortItem *items, *spare;
    size_t count;
} Drain;

/* Fill `items` with the fragments that have values, in order of partition. */
static int partition_fragments(Drain *self, Py_ssize_t partitions, PyObject *partitioner) {
    const Table *table = &self->buffer->table;
    uint32_t *starts = PyMem_Calloc((size_t)partitions + 1, sizeof *starts);
    self->items = PyMem_RawMalloc(table->fragment_count * sizeof(SortItem));
    self->spare = PyMem_RawMalloc(table->fragment_count * sizeof(SortItem));
    int status = starts && self->items && self->spare ? 0 : -1;
    if (status < 0) PyErr_NoMemory();
    prefer_huge_pages(self->items, table->fragment_count * sizeof(SortItem));
    prefer_huge_pages(self->spare, table->fragment_count * sizeof(SortItem));
    for (Ref ref = first_fragment(table); !status && ref; ref = fragment_after(table, ref)) {
        const Fragment *fragment = fragment_at(table, ref);
        __builtin_prefetch((const char *)fragment + 1024);
        if (!fragment->number_kind && !has_encoded_values(fragment)) continue;
        Py_ssize_t partition = partition_of(self->buffer, fragment, partitions, partitioner);
        if (partition < 0) {
            status = -1;
            break;
        }
        starts[partition + 1]++;
        uint64_t word = sorting_word(fragment->bytes, fragment->key_size);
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

static int write_fragment(Drain *self, const Fragment *fragment) {
    const Table *table = &self->buffer->table;
    SectionWriter *section = &self->section;
    Bytes *number = &self->buffer->scratch;
    number->size = 0;
    if (put_number(number, fragment->number_kind, fragment->number) < 0) return -1;
    size_t size = number->size + first_value_size(fragment);
    for (Chunk *chunk = first_chunk(table, fragment); chunk;
         chunk = chunk_after(table, fragment, chunk))
        size += chunk->size;
    if (section_put_head(section, fragment->bytes, fragment->key_size, fragment->group_size,
                         self->stored_key.data, self->stored_key.size, size) < 0 ||
        section_put(section, number->data, number->size) < 0 ||
        section_put(section, first_value(fragment), first_value_size(fragment)) < 0)
        return -1;
    for (Chunk *chunk = first_chunk(table, fragment); chunk;
         chunk = chunk_after(table, fragment, chunk))
        if (section_put(section, chunk->bytes, chunk->size) < 0) return -1;
    self->stored_key.size = 0;
    return 0;
}

/* Give the end of the group that starts at `item`, and its fragment that came first. */
static const SortItem *find_group(const Drain *self, const SortItem *item, const SortItem *end,
                                  Ref *earliest) {
    const Table *table = &self->buffer->table;
    const Fragment *first = fragment_at(table, *earliest = item->fragment);
    while (++item < end && self->buffer->order.group_by) {
        const Fragment *fragment = fragment_at(table, item->fragment);
        if (fragment->group_size != first->group_size ||
            !same_padded(fragment->bytes, first->bytes, first->group_size))
            break;
        *earliest = Py_MIN(*earliest, item->fragment);
    }
    return item;
}

static int store_group_key(Drain *self, const Fragment *earliest) {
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
static inline __attribute__((always_inline)) void prefetch_fragments(const Drain *self,
                                                                   const SortItem *item) {
    if (item + PREFETCH_AHEAD >= self->items + self->count) return;
    const Table *table = &self->buffer->table;
    const char *far = (const char *)fragment_at(table, item[PREFETCH_AHEAD].fragment);
    for (int line = 0; line < 3; line++) __builtin_prefetch(far + 64 * line);
    const Fragment *near = fragment_at(table, item[PREFETCH_AHEAD / 2].fragment);
    if (near->last_chunk) __builtin_prefetch(chunk_at(table, near->last_chunk));
}

static int write_section(Drain *self, SortItem *start, SortItem *end) {
    const Table *table = &self->buffer->table;
    Py_XSETREF(self->section.partition, PyLong_FromUnsignedLong(start->partition));
    if (!self->section.partition) return -1;
    for (const SortItem *item = start; item < end;) {
        Ref earliest;
        const SortItem *group_end = find_group(self, item, end, &earliest);
        if (store_group_key(self, fragment_at(table, earliest)) < 0) return -1;
        for (; item < group_end; item++) {
            prefetch_fragments(self, item);
            if (write_fragment(self, fragment_at(table, item->fragment)) < 0) return -1;
        }
    }
    return section_flush(&self->section);
}

static int sort_section(Drain *self, SortItem *start, SortItem *end) {
    return sort_items(&self->buffer->table, start, self->spare, (size_t)(end - start));
}

static int each_section(Drain *self, int (*handle)(Drain *, SortItem *, SortItem *)) {
    SortItem *last = self->items + self->count;
    for (SortItem *start = self->items, *end = start; start < last; start = end) {
        while (end < last && end->partition == start->partition) end++;
        if (handle(self, start, end) < 0) return -1;
    }
    return 0;
}

PyObject *buffer_drain(PairBuffer *buffer, PyObject *args) {
    Drain self = {.buffer = buffer};
    Py_ssize_t partitions;
    PyObject *partitioner;
    if (!PyArg_ParseTuple(args, "nOO", &partitions, &partitioner, &self.section.write)) return NULL;
    if (partitions <= (PyList_Check(partitioner) ? PyList_GET_SIZE(partitioner) : 0))
        return PyErr_Format(PyExc_ValueError, "there are too few partitions");
    table_forget_cells(&buffer->table);
    int status = partition_fragments(&self, partitions, partitioner);
    if (!status) status = each_section(&self, sort_section);
    if (!status && PyList_Check(partitioner))
        status = cut_into_ranges(&buffer->table, self.items, self.count, partitioner);
    if (!status) status = each_section(&self, write_section);
    Py_XDECREF(self.section.partition);
    bytes_free(&self.section.pending);
    bytes_free(&self.stored_key);
    PyMem_RawFree(self.items);
    PyMem_RawFree(self.spare);
    table_clear(&buffer->table);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}
