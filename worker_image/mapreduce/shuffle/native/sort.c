/* A radix sort of fragments by sort key, from the first byte on.
 *
 * Each item carries eight bytes of its key, and a range whose items all agree on them takes the
 * next eight, so a long common start costs one pass for each word. Keys are distinct and none is
 * the start of another, so a range of several items never runs out of bytes.
 */
#include "buffer.h"

#define SMALL_RANGE 24
#define MOST_BITS 11

typedef struct {
    size_t start, count, depth;
} Range;

static inline bool precedes(const Table *table, SortItem left, SortItem right, size_t depth) {
    if (left.word != right.word) return left.word < right.word;
    const Fragment *one = fragment_at(table, left.fragment),
                   *other = fragment_at(table, right.fragment);
    return compare_bytes(one->bytes + depth, one->key_size - depth, other->bytes + depth,
                         other->key_size - depth) < 0;
}

static void insertion_sort(const Table *table, SortItem *items, size_t count, size_t depth) {
    for (size_t i = 1; i < count; i++) {
        SortItem item = items[i];
        size_t at = i;
        for (; at && precedes(table, item, items[at - 1], depth); at--) items[at] = items[at - 1];
        items[at] = item;
    }
}

/* Move on to the first word in which the items differ, and give the bits that do. */
static uint64_t find_difference(const Table *table, SortItem *items, size_t count, size_t *depth) {
    for (;;) {
        uint64_t difference = 0;
        for (size_t i = 1; i < count; i++) difference |= items[i].word ^ items[0].word;
        if (difference) return difference;
        *depth += 8;
        for (size_t i = 0; i < count; i++) {
            if (i + 8 < count) __builtin_prefetch(fragment_at(table, items[i + 8].fragment));
            const Fragment *fragment = fragment_at(table, items[i].fragment);
            items[i].word = sorting_word(fragment->bytes + *depth, fragment->key_size - *depth);
        }
    }
}

/* Divide a range by its first bits that differ, and leave the large parts in `pending`. */
static int divide(const Table *table, SortItem *all, SortItem *spare, Range range, Bytes *pending) {
    SortItem *items = all + range.start;
    uint64_t difference = find_difference(table, items, range.count, &range.depth);
    /* About as many buckets as items: empty ones cost time too. */
    int bits = Py_MIN(64 - __builtin_clzll(range.count), MOST_BITS);
    int shift = Py_MAX(64 - bits - __builtin_clzll(difference), 0);
    uint32_t ends[1 << MOST_BITS], last = (1u << bits) - 1, start = 0;
    memset(ends, 0, sizeof *ends << bits);
    for (size_t i = 0; i < range.count; i++) ends[items[i].word >> shift & last]++;
    for (uint32_t digit = 0; digit <= last; digit++) {
        uint32_t count = ends[digit];
        ends[digit] = start;
        start += count;
    }
    for (size_t i = 0; i < range.count; i++)
        spare[ends[items[i].word >> shift & last]++] = items[i];
    memcpy(items, spare, range.count * sizeof *items);

    /* Neighbouring small buckets are sorted in one go. No item leaves its own. */
    uint32_t sorted = start = 0;
    for (uint32_t digit = 0; digit <= last; start = ends[digit++]) {
        Range bucket = {range.start + start, ends[digit] - start, range.depth};
        if (bucket.count <= SMALL_RANGE) continue;
        if (bytes_put(pending, &bucket, sizeof bucket) < 0) return -1;
        insertion_sort(table, items + sorted, start - sorted, range.depth);
        sorted = ends[digit];
    }
    insertion_sort(table, items + sorted, range.count - sorted, range.depth);
    return 0;
}

int sort_items(const Table *table, SortItem *items, SortItem *spare, size_t count) {
    if (count <= SMALL_RANGE) {
        insertion_sort(table, items, count, 0);
        return 0;
    }
    Bytes pending = {0};
    Range range = {0, count, 0};
    int status;
    while (!(status = divide(table, items, spare, range, &pending)) && pending.size) {
        pending.size -= sizeof range;
        memcpy(&range, pending.data + pending.size, sizeof range);
    }
    bytes_free(&pending);
    return status;
}
