#include "native.h"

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
