#include "native.h"

#include <sys/mman.h>
#include <unistd.h>

void prefer_huge_pages(void *block, size_t size) {
#ifdef MADV_HUGEPAGE
    if (!block || size < (size_t)4 << 20) return;
    size_t into_page = (uintptr_t)block % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)block - into_page, size + into_page, MADV_HUGEPAGE);
#endif
}

int bytes_grow(Bytes *bytes, size_t more) {
    size_t capacity = Py_MAX(2 * bytes->capacity, bytes->size + more + 256);
    uint8_t *data = PyMem_RawRealloc(bytes->data, capacity);
    if (!data) {
        PyErr_NoMemory();
        return -1;
    }
    bytes->data = data;
    bytes->capacity = capacity;
    return 0;
}

void bytes_free(Bytes *bytes) {
    PyMem_RawFree(bytes->data);
    *bytes = (Bytes){0};
}
