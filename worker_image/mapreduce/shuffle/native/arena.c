/* The large blocks that hold a table. That of its fragments is left for the next table, since the
 * kernel zeroes each page that it hands out, which takes a twentieth of a large map task's time.
 * Tables with many chunks take no part, or two tables' peaks would add up.
 */
#include "buffer.h"

#include <sys/mman.h>
#include <unistd.h>

static Bytes spare;

static int advise(const Bytes *arena, size_t from, int advice) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    from += -(uintptr_t)(arena->data + from) % page;
    if (from >= arena->capacity) return -1;
    return madvise(arena->data + from, (arena->capacity - from) / page * page, advice);
}

int arena_take_room(Table *table, Bytes *arena) {
    if (arena == &table->chunks) {
        bytes_free(&spare);
        advise(&table->fragments, table->fragments.size, MADV_DONTNEED);
    }
    if (!bytes_reserve(&spare, table->room + table->room / 4)) return -1;
    prefer_huge_pages(spare.data, spare.capacity);
    if (bytes_put(&spare, arena->data, arena->size) < 0) return -1;
    bytes_free(arena);
    *arena = spare;
    spare = (Bytes){0};
    return 0;
}

void free_arenas(Table *table) {
#ifdef MADV_FREE
    /* With this advice the kernel takes the pages back whenever memory is short. */
    Bytes *arena = &table->fragments;
    if (arena->size > SMALL_ARENA && arena->capacity < 2 * table->room &&
        table->chunks.size <= SMALL_ARENA && !advise(arena, 0, MADV_FREE)) {
        bytes_free(&spare);
        spare = (Bytes){.data = arena->data, .capacity = arena->capacity};
        *arena = (Bytes){0};
    }
#endif
    bytes_free(&table->fragments);
    bytes_free(&table->chunks);
}

PyObject *free_spare_arena(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    bytes_free(&spare);
    Py_RETURN_NONE;
}
