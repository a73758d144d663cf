/* Merging sections by sort key, with ties going to the earlier section: see ../portable/merge.py.
 */
#include "native.h"

#include <structmember.h>

/* One section, at a fragment whose head has been read. */
typedef struct {
    uint64_t word;           /* The start of the sort key, which settles most comparisons. */
    const uint8_t *sort_key; /* Followed by the stored key. Valid until a value is read. */
    uint64_t key_size, group_size, stored_size;
    uint64_t fragment_start, fragment_end;
    Source source;
} Cursor;

typedef struct {
    PyObject_HEAD
    Cursor *cursors, **heap;
    size_t cursor_count, heap_size;
    Bytes group;
    bool in_group; /* Whether the heap's first fragment belongs to `group`. */
    bool half_read; /* Whether `next_text` has left some of that group's values. */
    PyObject *current_key, *values;
    Py_ssize_t group_count, values_read, bytes_done, bytes_total;
    bool has_key; /* Whether `current_key` is that of `group`. */
    Py_ssize_t values_before, bytes_before; /* Up to the start of `group`. */
    Heaviest heaviest;
} Merge;

/* 1 at the section's next fragment, or 0 at its end. */
static int advance(Cursor *cursor) {
    Source *source = &cursor->source;
    source_skip_to(source, cursor->fragment_start = cursor->fragment_end);
    if (cursor->fragment_end >= source->end_offset) {
        source_free(source);
        return 0;
    }
    uint64_t tail_size, values_size;
    if (source_varint(source, &cursor->key_size) < 0 || source_varint(source, &tail_size) < 0 ||
        source_varint(source, &cursor->stored_size) < 0 ||
        source_varint(source, &values_size) < 0 ||
        !(cursor->sort_key = source_take(source, cursor->key_size + cursor->stored_size)))
        return -1;
    cursor->group_size = cursor->key_size - tail_size;
    cursor->fragment_end = source_offset(source) + values_size;
    if (tail_size >= cursor->key_size || cursor->fragment_end > source->end_offset) {
        PyErr_SetString(PyExc_OSError, "an intermediate file holds a broken fragment");
        return -1;
    }
    cursor->word = sorting_word(cursor->sort_key, cursor->key_size);
    return 1;
}

static inline bool precedes(const Cursor *left, const Cursor *right) {
    if (left->word != right->word) return left->word < right->word;
    int order = compare_bytes(left->sort_key, left->key_size, right->sort_key, right->key_size);
    return order ? order < 0 : left < right;
}

static void sift_down(Merge *self, size_t at) {
    Cursor **heap = self->heap, *cursor = heap[at];
    for (size_t child; (child = 2 * at + 1) < self->heap_size; at = child) {
        child += child + 1 < self->heap_size && precedes(heap[child + 1], heap[child]);
        if (precedes(cursor, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = cursor;
}

static inline bool is_in_group(const Merge *self, size_t at) {
    return at < self->heap_size && self->heap[at]->group_size == self->group.size &&
           same_padded(self->heap[at]->sort_key, self->group.data, self->group.size);
}

static void stop(Merge *self) {
    values_expire(&self->values);
    self->heap_size = 0;
    self->in_group = self->half_read = false;
}

static void weigh_group(Merge *self) {
    HeavyGroup group = {NULL, self->values_read - self->values_before,
                        self->bytes_done - self->bytes_before};
    if (group_weight(group) <= group_weight(self->heaviest.groups[HEAVIEST_COUNT - 1])) return;
    if (!self->group_count) return; /* `copy_to` reduces nothing. */
    group.key = self->has_key ? Py_NewRef(self->current_key)
                              : decode_plain(self->group.data, self->group.size);
    if (group.key)
        heaviest_add(&self->heaviest, group);
    else
        PyErr_Clear(); /* A key that cannot be shown is no reason to fail. */
}

static int next_fragment(Merge *self) {
    Cursor *first = self->heap[0];
    self->bytes_done += (Py_ssize_t)(first->fragment_end - first->fragment_start);
    int status = advance(first);
    if (status < 0) {
        stop(self);
        return -1;
    }
    if (!status) self->heap[0] = self->heap[--self->heap_size];
    sift_down(self, 0);
    self->in_group = is_in_group(self, 0);
    if (!self->in_group) weigh_group(self);
    return 0;
}

/* The cursors in the group form the top of the heap. */
static Cursor *earliest_in_group(const Merge *self, size_t at, Cursor *earliest) {
    if (!is_in_group(self, at)) return earliest;
    earliest = earliest_in_group(self, 2 * at + 1, Py_MIN(earliest, self->heap[at]));
    return earliest_in_group(self, 2 * at + 2, earliest);
}

/* Start the next group, and give the cursor whose key stands for it. */
static Cursor *begin_group(Merge *self) {
    Cursor *first = self->heap[0];
    self->group.size = 0;
    if (bytes_put(&self->group, first->sort_key, first->group_size) < 0) return NULL;
    self->in_group = true;
    self->has_key = false;
    self->values_before = self->values_read;
    self->bytes_before = self->bytes_done;
    return first->group_size == first->key_size ? first : earliest_in_group(self, 0, first);
}

static inline PyObject *read_next_value(Merge *self) {
    while (self->in_group) {
        Cursor *first = self->heap[0];
        if (source_offset(&first->source) < first->fragment_end) {
            self->values_read++;
            return read_value(&first->source);
        }
        if (next_fragment(self) < 0) break;
    }
    return NULL;
}

static PyObject *next_value(PyObject *owner) {
    turn_to(SHUFFLING);
    PyObject *value = read_next_value((Merge *)owner);
    turn_to(IN_FUNCTION);
    return value;
}

static PyObject *open_group(Merge *self, PyObject *key) {
    if (!key) return NULL;
    Py_SETREF(self->current_key, key);
    self->has_key = true;
    self->values = values_open((PyObject *)self, next_value);
    return self->values ? PyTuple_Pack(2, key, self->values) : NULL;
}

static inline PyObject *next_group(Merge *self) {
    values_expire(&self->values);
    if (self->half_read) {
        self->half_read = false;
        return open_group(self, decode_plain(self->group.data, self->group.size));
    }
    while (self->in_group)
        if (next_fragment(self) < 0) return NULL;
    Cursor *cursor = self->heap_size ? begin_group(self) : NULL;
    if (!cursor) return NULL;
    self->group_count++;
    return open_group(self, decode_key(cursor->sort_key, cursor->group_size,
                                       cursor->sort_key + cursor->key_size, cursor->stored_size));
}

static PyObject *merge_next(Merge *self) {
    turn_to(SHUFFLING);
    PyObject *group = next_group(self);
    turn_to(IN_FUNCTION);
    return group;
}

static int copy_fragment(Merge *self, SectionWriter *section) {
    const uint8_t *stored = NULL;
    size_t stored_size = 0;
    if (!self->in_group) {
        Cursor *earliest = begin_group(self);
        if (!earliest) return -1;
        stored = earliest->sort_key + earliest->key_size;
        stored_size = earliest->stored_size;
    }
    Cursor *first = self->heap[0];
    Source *source = &first->source;
    size_t left = first->fragment_end - source_offset(source);
    if (section_put_head(section, first->sort_key, first->key_size, first->group_size, stored,
                         stored_size, left) < 0)
        return -1;
    while (left) {
        size_t chunk = Py_MIN(left, source->read_bytes);
        const uint8_t *data = source_take(source, chunk);
        if (!data || section_put(section, data, chunk) < 0) return -1;
        left -= chunk;
    }
    return next_fragment(self);
}

static PyObject *merge_copy_to(Merge *self, PyObject *write) {
    SectionWriter section = {.write = write};
    int status = 0;
    while (!status && self->heap_size) status = copy_fragment(self, &section);
    if (!status) status = section_flush(&section);
    bytes_free(&section.pending);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static int put_next_line(Merge *self, Bytes *out, const char *joint, size_t joint_size) {
    if (!self->in_group) {
        if (!begin_group(self)) return -1;
        self->group_count++;
    }
    Cursor *first = self->heap[0];
    if (put_line_key(out, self->group.data, self->group.size) < 0 ||
        bytes_put(out, joint, joint_size) < 0 || put_line_value(out, &first->source) < 0)
        return -1;
    self->values_read++;
    return source_offset(&first->source) < first->fragment_end ? 0 : next_fragment(self);
}

static PyObject *merge_next_lines(Merge *self, PyObject *args) {
    const char *joint;
    Py_ssize_t joint_size, size;
    if (!PyArg_ParseTuple(args, "y#n", &joint, &joint_size, &size)) return NULL;
    Bytes out = {0};
    int status = bytes_reserve(&out, (size_t)(size + size / 8)) ? 0 : -1;
    turn_to(SHUFFLING);
    while (!status && self->heap_size && out.size < (size_t)size)
        status = put_next_line(self, &out, joint, (size_t)joint_size);
    turn_to(IN_FUNCTION);
    return finish_lines(&out, status);
}

/* 1 if the next pair made a line, or 0 if it is not plain. */
static int put_next_text(Merge *self, Bytes *out) {
    Cursor *first = self->heap[0];
    if (!self->in_group) {
        if (*first->sort_key != KEY_STRING && *first->sort_key != KEY_BYTES) return 0;
        if (!begin_group(self)) return -1;
        self->group_count++;
    }
    Source *source = &first->source;
    uint64_t end = first->fragment_end;
    int status = put_plain_line(out, &self->group, source, end - source_offset(source));
    self->values_read += status > 0;
    if (status > 0 && source_offset(source) == end && next_fragment(self) < 0) return -1;
    self->half_read = self->in_group;
    return status;
}

static PyObject *merge_next_text(Merge *self, PyObject *args) {
    Py_ssize_t size, lines = 0;
    if (!PyArg_ParseTuple(args, "n", &size)) return NULL;
    Bytes out = {0};
    int status = bytes_reserve(&out, (size_t)(size + size / 8)) ? 1 : -1;
    while (status > 0 && self->heap_size && out.size < (size_t)size)
        lines += (status = put_next_text(self, &out)) > 0;
    return Py_BuildValue("Nn", finish_lines(&out, status), lines);
}

static PyObject *merge_heaviest(Merge *self, PyObject *Py_UNUSED(ignored)) {
    return heaviest_list(&self->heaviest);
}

static PyObject *merge_close(Merge *self, PyObject *Py_UNUSED(ignored)) {
    stop(self);
    Py_RETURN_NONE;
}

static int open_sections(Merge *self, PyObject *args) {
    PyObject *sections;
    Py_ssize_t read_bytes;
    self->current_key = Py_NewRef(Py_None);
    if (!PyArg_ParseTuple(args, "O!n", &PyList_Type, &sections, &read_bytes)) return -1;
    size_t count = (size_t)PyList_GET_SIZE(sections);
    self->cursors = PyMem_Calloc(count + 1, sizeof *self->cursors);
    self->heap = PyMem_Calloc(count + 1, sizeof *self->heap);
    if (!self->cursors || !self->heap) {
        PyErr_NoMemory();
        return -1;
    }
    self->cursor_count = count;
    for (size_t i = 0; i < count; i++) {
        int descriptor;
        Py_ssize_t offset, length;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(sections, i), "inn", &descriptor, &offset, &length))
            return -1;
        Cursor *cursor = &self->cursors[i];
        cursor->fragment_end = (uint64_t)offset;
        cursor->source = (Source){.descriptor = descriptor,
                                  .next_offset = (uint64_t)offset,
                                  .end_offset = (uint64_t)(offset + length),
                                  .read_bytes = (size_t)Py_MAX(read_bytes, 1)};
        self->bytes_total += length;
        int status = advance(cursor);
        if (status < 0) return -1;
        if (status) self->heap[self->heap_size++] = cursor;
    }
    for (size_t at = self->heap_size / 2; at--;) sift_down(self, at);
    return 0;
}

static PyObject *merge_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = type->tp_alloc(type, 0);
    if (self && open_sections((Merge *)self, args) < 0) Py_CLEAR(self);
    return self;
}

static void merge_dealloc(Merge *self) {
    stop(self);
    for (size_t i = 0; i < self->cursor_count; i++) source_free(&self->cursors[i].source);
    PyMem_Free(self->cursors);
    PyMem_Free(self->heap);
    bytes_free(&self->group);
    heaviest_free(&self->heaviest);
    Py_XDECREF(self->current_key);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"copy_to", (PyCFunction)merge_copy_to, METH_O, NULL},
    {"next_lines", (PyCFunction)merge_next_lines, METH_VARARGS, NULL},
    {"next_text", (PyCFunction)merge_next_text, METH_VARARGS, NULL},
    {"heaviest", (PyCFunction)merge_heaviest, METH_NOARGS, NULL},
    {"close", (PyCFunction)merge_close, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"current_key", T_OBJECT, offsetof(Merge, current_key), READONLY, NULL},
    {"group_count", T_PYSSIZET, offsetof(Merge, group_count), READONLY, NULL},
    {"values_read", T_PYSSIZET, offsetof(Merge, values_read), READONLY, NULL},
    {"bytes_done", T_PYSSIZET, offsetof(Merge, bytes_done), READONLY, NULL},
    {"bytes_total", T_PYSSIZET, offsetof(Merge, bytes_total), READONLY, NULL},
    {0},
};

PyTypeObject MergeType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mapreduce.shuffle._native.Merge",
    .tp_basicsize = sizeof(Merge),
    .tp_new = merge_new,
    .tp_dealloc = (destructor)merge_dealloc,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)merge_next,
    .tp_methods = methods,
    .tp_members = members,
};
