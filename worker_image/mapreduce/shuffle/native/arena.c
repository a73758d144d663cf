/* The large blocks that hold a table. They are left for the next table, since the kernel zeroes
 * each page that it hands out, which takes a twentieth of a large map task's time.
 */
#include "buffer.h"

#include <sys/mman.h>
#include <unistd.h>

static Bytes spare_fragments, spare_chunks;

static Bytes *spare_of(const Table *table, const Bytes *arena) {
    return arena == &table->fragments ? &spare_fragments : &spare_chunks;
}

int arena_take_room(const Table *table, Bytes *arena) {
    Bytes *spare = spare_of(table, arena);
    if (!bytes_reserve(spare, table->room + table->room / 4)) return -1;
    prefer_huge_pages(spare->data, spare->capacity);
    if (bytes_put(spare, arena->data, arena->size) < 0) return -1;
    bytes_free(arena);
    *arena = *spare;
    *spare = (Bytes){0};
    return 0;
}

void arena_give_up(const Table *table, Bytes *arena) {
#ifdef MADV_FREE
    /* With this advice the kernel takes the pages back whenever memory is short. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE), to_page = -(uintptr_t)arena->data % page;
    if (arena->size > SMALL_ARENA && arena->capacity < 2 * table->room &&
        !madvise(arena->data + to_page, (arena->size - to_page) / page * page, MADV_FREE)) {
        Bytes *spare = spare_of(table, arena);
        bytes_free(spare);
        *spare = (Bytes){.data = arena->data, .capacity = arena->capacity};
        *arena = (Bytes){0};
    }
#endif
    bytes_free(arena);
}

PyObject *free_spare_arenas(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    bytes_free(&spare_fragments);
    bytes_free(&spare_chunks);
    Py_RETURN_NONE;
}
