/* Reading a range of a file through a window that grows only while one large value needs it. */
#include "native.h"

#include <errno.h>
#include <unistd.h>

static int ends_early(void) {
    PyErr_SetString(PyExc_OSError, "an intermediate file ends early");
    return -1;
}

static int read_fully(int descriptor, uint8_t *at, size_t size, uint64_t offset) {
    while (size) {
        ssize_t count = pread(descriptor, at, Py_MIN(size, (size_t)1 << 30), (off_t)offset);
        if (count == 0) return ends_early();
        if (count < 0) {
            if (errno == EINTR) continue;
            PyErr_SetFromErrno(PyExc_OSError);
            return -1;
        }
        at += count;
        size -= (size_t)count;
        offset += (uint64_t)count;
    }
    return 0;
}

int source_refill(Source *source, size_t size) {
    size_t kept = (size_t)(source->end - source->at);
    uint64_t available = kept + (source->end_offset - source->next_offset);
    if (size > available) return ends_early();
    size_t wanted = Py_MIN(Py_MAX(size, source->read_bytes), available);
    uint8_t *window = source->window;
    if (wanted != source->window_size && !(window = PyMem_RawMalloc(wanted + PADDING))) {
        PyErr_NoMemory();
        return -1;
    }
    if (kept) memmove(window, source->at, kept);
    if (window != source->window) PyMem_RawFree(source->window);
    source->at = source->window = window;
    source->end = window + kept;
    source->window_size = wanted;
    if (read_fully(source->descriptor, window + kept, wanted - kept, source->next_offset) < 0)
        return -1;
    source->end = window + wanted;
    source->next_offset += wanted - kept;
    return 0;
}

void source_skip_to(Source *source, uint64_t offset) {
    if (offset <= source->next_offset) {
        source->at = source->end - (source->next_offset - offset);
    } else {
        source->at = source->end;
        source->next_offset = offset;
    }
}

void source_free(Source *source) {
    PyMem_RawFree(source->window);
    *source = (Source){0};
}

int source_long_varint(Source *source, uint64_t *number) {
    uint64_t sum = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const uint8_t *byte = source_take(source, 1);
        if (!byte) return -1;
        sum |= (uint64_t)(*byte & 127) << shift;
        if (*byte < 128) break;
    }
    *number = sum;
    return 0;
}
