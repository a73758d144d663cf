/* mapreduce.shuffle._native: its classes, and the Python functions that it calls. */
#include "buffer.h"

Python python;

static const struct {
    PyObject **cell;
    const char *module, *name;
} BORROWED[] = {
    {&python.as_pair, "mapreduce.values", "as_pair"},
    {&python.iterate_result, "mapreduce.values", "iterate_result"},
    {&python.check_key, "mapreduce.values", "check_key"},
    {&python.capture, "mapreduce.values", "capture"},
    {&python.weigh, "mapreduce.values", "weigh"},
    {&python.encode_item, "mapreduce.shuffle.sort_keys", "encode_item"},
    {&python.encode_value, "mapreduce.shuffle.value_codec", "encode_value"},
    {&python.folds, "mapreduce.shuffle.folds", "FOLDS"},
    {&python.changed_key, "mapreduce.shuffle.refusals", "changed_key"},
    {&python.failed_fold, "mapreduce.shuffle.refusals", "failed_fold"},
    {&python.large_pair, "mapreduce.shuffle.refusals", "large_pair"},
    {&python.read_twice, "mapreduce.shuffle.refusals", "read_twice"},
    {&python.stale_values, "mapreduce.shuffle.refusals", "stale_values"},
    {&python.unpickle, "pickle", "loads"},
    {&python.date, "datetime", "date"},
    {&python.datetime, "datetime", "datetime"},
    {&python.decimal, "decimal", "Decimal"},
};

int put_from_python(Bytes *out, PyObject *function, PyObject *object, int depth) {
    PyObject *encoded = PyObject_CallFunction(function, "Oi", object, depth);
    if (!encoded) return -1;
    int status = bytes_put(out, PyBytes_AS_STRING(encoded), (size_t)PyBytes_GET_SIZE(encoded));
    Py_DECREF(encoded);
    return status;
}

static int borrow_from_python(void) {
    for (size_t i = 0; i < Py_ARRAY_LENGTH(BORROWED); i++) {
        PyObject *module = PyImport_ImportModule(BORROWED[i].module);
        if (!module) return -1;
        *BORROWED[i].cell = PyObject_GetAttrString(module, BORROWED[i].name);
        Py_DECREF(module);
        if (!*BORROWED[i].cell) return -1;
    }
    return 0;
}

static PyMethodDef functions[] = {
    {"fragment_holding", fragment_holding, METH_VARARGS, NULL},
    {"free_spare_arena", free_spare_arena, METH_NOARGS, NULL},
    {"rejoin_lines", rejoin_lines, METH_VARARGS, NULL},
    {"line_hash", line_hash, METH_VARARGS, NULL},
    {"journaled_pairs", journaled_pairs, METH_VARARGS, NULL},
    {"set_sampling", set_sampling, METH_O, NULL},
    {"take_sampled", take_sampled, METH_NOARGS, NULL},
    {"is_list_of_scalars", is_list_of_scalars, METH_O, NULL},
    {"weigh", weigh, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "mapreduce.shuffle._native",
    .m_doc = "The shuffle's per-pair loops, compiled.",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void) {
    if (borrow_from_python() < 0 || dates_import() < 0) return NULL;
    if (PyType_Ready(&ValuesType) < 0 || PyType_Ready(&IteratorType) < 0) return NULL;
    crc_prepare();
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &PairBufferType) < 0 ||
                   PyModule_AddType(module, &MergeType) < 0 ||
                   PyModule_AddType(module, &BlocksType) < 0))
        Py_CLEAR(module);
    return module;
}
