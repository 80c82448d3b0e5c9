/* The module shmcoll._core: joining, errors and Ctrl-C. */
#include "binding.h"

PyObject *argument_error, *layout_error;
static PyObject *errors;

static const char *exception_name(shmcoll_status status)
{
    switch (status) {
    case SHMCOLL_ERR_ARGUMENT: return "ArgumentError";
    case SHMCOLL_ERR_TIMEOUT: return "TimedOutError";
    case SHMCOLL_ERR_MISMATCH: return "MismatchError";
    case SHMCOLL_ERR_PROC_FAILED: return "RankFailedError";
    case SHMCOLL_ERR_REVOKED:
    case SHMCOLL_ERR_INTERRUPTED: return "RevokedError";
    default: return "Error";
    }
}

PyObject *raise_with(shmcoll_status status, const char *cause)
{
    PyObject *type = PyObject_GetAttrString(errors, exception_name(status));
    if (type)
        PyErr_Format(type, "%s", cause);
    Py_XDECREF(type);
    return nullptr;
}

PyObject *raise_status(shmcoll_status status)
{
    return PyErr_Occurred() ? nullptr : raise_with(status, shmcoll_last_error());
}

/* Called without the GIL, by a thread that waits. An exception stays for its caller to find. */
static int check_interrupt(void)
{
    if (!Py_IsInitialized()) /* a daemon thread has outlived the interpreter */
        return 0;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool stops = PyErr_Occurred() || PyErr_CheckSignals() != 0 ||
                       (awaited_comm && (awaited_comm->closed || awaited_comm->world->closed));
    PyGILState_Release(state);
    return stops;
}

/* join(name or None, rank, size, tuple of options) */
static PyObject *join(PyObject *, PyObject *arguments)
{
    const char *name;
    int rank, size;
    PyObject *given;
    if (!PyArg_ParseTuple(arguments, "ziiO!:join", &name, &rank, &size, &PyTuple_Type, &given))
        return nullptr;
    const char **options = PyMem_Calloc((size_t)PyTuple_GET_SIZE(given) + 1, sizeof *options);
    bool read = options || PyErr_NoMemory();
    for (Py_ssize_t i = 0; read && i < PyTuple_GET_SIZE(given); i++)
        read = PyArg_Parse(PyTuple_GET_ITEM(given, i), "s", &options[i]);
    shmcoll_comm *world = nullptr;
    shmcoll_status status = SHMCOLL_ERR_ARGUMENT;
    if (read)
        WAITING_ON(nullptr, status = name ? shmcoll_join_with(name, rank, size, options, &world)
                                          : shmcoll_init_with(options, &world));
    PyMem_Free(options);
    return status ? raise_status(status) : comm_wrap(world, nullptr);
}

static int add_calls(void)
{
    for (PyMethodDef *method = call_methods; method->ml_name; method++) {
        PyObject *descriptor = PyDescr_NewMethod(&comm_type, method);
        const int failed =
            !descriptor || PyDict_SetItemString(comm_type.tp_dict, method->ml_name, descriptor);
        Py_XDECREF(descriptor);
        if (failed)
            return -1;
    }
    PyType_Modified(&comm_type);
    return 0;
}

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void)
{
    static PyMethodDef functions[] = { { "join", join, METH_VARARGS, nullptr }, { 0 } };
    static struct PyModuleDef definition = { PyModuleDef_HEAD_INIT, "shmcoll._core", .m_size = -1,
                                             .m_methods = functions };
    PyObject *module = PyModule_Create(&definition);
    if (!module || !(errors = PyImport_ImportModule("shmcoll._errors")) ||
        !(argument_error = PyObject_GetAttrString(errors, "ArgumentError")) ||
        !(layout_error = PyObject_GetAttrString(errors, "LayoutError")) ||
        PyModule_AddType(module, &comm_type) || add_calls() || requests_start(module) ||
        buffers_start() || PyModule_AddStringConstant(module, "version", shmcoll_version()))
        Py_CLEAR(module);
    shmcoll_set_interrupt_check(check_interrupt);
    return module;
}
