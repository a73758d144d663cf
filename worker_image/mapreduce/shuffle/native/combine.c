/* Replacing each key's values with what a combiner makes of them. */
#include "buffer.h"

static PyObject *next_value(PyObject *owner) {
    Source *source = &((PairBuffer *)owner)->combining;
    return source->at < source->end ? read_value(source) : NULL;
}

/* Move all of the fragment's values to `taken`. */
static int take_values(const Table *table, Fragment *fragment, Bytes *taken) {
    taken->size = 0;
    if (put_number(taken, fragment->number_kind, fragment->number) < 0 ||
        bytes_put(taken, first_value(fragment), first_value_size(fragment)) < 0)
        return -1;
    for (Chunk *chunk = first_chunk(table, fragment); chunk;
         chunk = chunk_after(table, fragment, chunk))
        if (bytes_put(taken, chunk->bytes, chunk->size) < 0) return -1;
    fragment->number_kind = NO_NUMBER;
    fragment->first_dropped = true;
    fragment->last_chunk = 0;
    return 0;
}

static int keep_value(PairBuffer *self, Fragment *fragment, PyObject *value) {
    self->scratch.size = 0;
    if (put_value(&self->scratch, value, 0) < 0) return -1;
    if (self->scratch.size > MAX_PAIR_BYTES) {
        Py_XDECREF(PyObject_CallFunction(python.large_pair, "n", (Py_ssize_t)self->scratch.size));
        return -1;
    }
    return append_values(&self->table, fragment, self->scratch.data, self->scratch.size);
}

static int check_same_key(PairBuffer *self, const Fragment *fragment, PyObject *given,
                          PyObject *key) {
    if (key == given) return 0;
    KeyFacts facts;
    Bytes *sort_key = &self->scratch;
    sort_key->size = 0;
    PyObject *checked = check_key(key, 0);
    int status = checked ? put_sort_key(sort_key, checked, &self->order, &facts) : -1;
    Py_XDECREF(checked);
    if (status < 0 ||
        !compare_bytes(sort_key->data, sort_key->size, fragment->bytes, fragment->key_size))
        return status;
    Py_XDECREF(PyObject_CallFunctionObjArgs(python.changed_key, given, key, NULL));
    return -1;
}

static int call_combiner(PairBuffer *self, Fragment *fragment, PyObject *combiner,
                         PyObject *values) {
    PyObject *given = fragment_key(fragment), *key, *value;
    PyObject *pairs = given ? PyObject_CallFunctionObjArgs(combiner, given, values, NULL) : NULL;
    if (pairs) Py_SETREF(pairs, iterate_result(pairs));
    int status = pairs ? 1 : -1;
    while (status > 0 && (status = next_pair(pairs, &key, &value)) > 0) {
        if (check_same_key(self, fragment, given, key) < 0 || keep_value(self, fragment, value) < 0)
            status = -1;
        Py_DECREF(key);
        Py_DECREF(value);
    }
    Py_XDECREF(pairs);
    Py_XDECREF(given);
    return status;
}

/* Raise the pending error again, with the fragment's key. */
static int name_key(Fragment *fragment) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *key = fragment_key(fragment);
    if (key) Py_XDECREF(PyObject_CallFunctionObjArgs(python.failed_fold, key, error, NULL));
    Py_XDECREF(key);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return -1;
}

static int call_builtin(PairBuffer *self, Fragment *fragment, PyObject *values) {
    PyObject *result = fold_values(self->fold, values);
    int status = result ? keep_value(self, fragment, result) : name_key(fragment);
    Py_XDECREF(result);
    return status;
}

static int combine_fragment(PairBuffer *self, Fragment *fragment, PyObject *combiner,
                            Bytes *taken) {
    if (take_values(&self->table, fragment, taken) < 0) return -1;
    self->combining = memory_source(taken->data, taken->size);
    PyObject *values = values_open((PyObject *)self, next_value);
    if (!values) return -1;
    int status = self->fold ? call_builtin(self, fragment, values)
                            : call_combiner(self, fragment, combiner, values);
    values_expire(&values);
    return status;
}

PyObject *buffer_combine(PairBuffer *self, PyObject *args) {
    PyObject *combiner, *tick;
    if (!PyArg_ParseTuple(args, "OO", &combiner, &tick)) return NULL;
    Bytes taken = {0};
    PyObject *result = Py_NewRef(Py_None);
    const Table *table = &self->table;
    for (Ref ref = first_fragment(table); result && ref; ref = fragment_after(table, ref)) {
        Fragment *fragment = fragment_at(table, ref);
        if (!has_encoded_values(fragment)) continue;
        int status = combine_fragment(self, fragment, combiner, &taken);
        Py_SETREF(result, status < 0 ? NULL : PyObject_CallNoArgs(tick));
    }
    bytes_free(&taken);
    if (result) Py_SETREF(result, Py_NewRef(Py_None));
    return result;
}
