/* Finds the memory and the element type of arrays, tensors and other buffers. Nothing is copied. */
#include "binding.h"

#include <string.h>

enum attribute { DATA_PTR, DTYPE, IS_CONJ, IS_CONTIGUOUS, IS_CPU, IS_NEG, NBYTES, ATTRIBUTES };

static PyObject *attributes[ATTRIBUTES], *types_by_dtype;

int buffers_start(void)
{
    static const char *const names[] = { "data_ptr", "dtype",  "is_conj", "is_contiguous",
                                         "is_cpu",   "is_neg", "nbytes" };
    for (int i = 0; i < ATTRIBUTES; i++)
        if (!(attributes[i] = PyUnicode_InternFromString(names[i])))
            return -1;
    return (types_by_dtype = PyDict_New()) ? 0 : -1;
}

static shmcoll_type type_named(const char *name)
{
    static const struct {
        const char *name;
        shmcoll_type type;
    } known[] = {
        { "bool", SHMCOLL_BOOL },
        { "int8", SHMCOLL_INT8 },
        { "int16", SHMCOLL_INT16 },
        { "int32", SHMCOLL_INT32 },
        { "int64", SHMCOLL_INT64 },
        { "uint8", SHMCOLL_UINT8 },
        { "uint16", SHMCOLL_UINT16 },
        { "uint32", SHMCOLL_UINT32 },
        { "uint64", SHMCOLL_UINT64 },
        { "float16", SHMCOLL_FLOAT16 },
        { "float32", SHMCOLL_FLOAT },
        { "bfloat16", SHMCOLL_BFLOAT16 },
        { "float64", SHMCOLL_DOUBLE },
        { "complex64", SHMCOLL_FLOAT_COMPLEX },
        { "complex128", SHMCOLL_DOUBLE_COMPLEX },
    };
    name = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(known); i++)
        if (!strcmp(name, known[i].name))
            return known[i].type;
    return SHMCOLL_BYTE;
}

static bool read_dtype(struct buffer *buffer, PyObject *object)
{
    PyObject *dtype = PyObject_GetAttr(object, attributes[DTYPE]);
    if (!dtype)
        return false;
    PyObject *known = PyDict_GetItemWithError(types_by_dtype, dtype);
    PyObject *name = known || PyErr_Occurred() ? nullptr : PyObject_Str(dtype);
    const char *text = name ? PyUnicode_AsUTF8(name) : nullptr;
    PyObject *found = text ? PyLong_FromLong(type_named(text)) : nullptr;
    if (found && PyDict_SetItem(types_by_dtype, dtype, found) == 0)
        known = found;
    if (known)
        buffer->type = (shmcoll_type)PyLong_AsLong(known);
    Py_XDECREF(found);
    Py_XDECREF(name);
    Py_DECREF(dtype);
    return known;
}

static shmcoll_type integer_type(Py_ssize_t bytes, bool is_signed)
{
    switch (bytes) {
    case 1: return is_signed ? SHMCOLL_INT8 : SHMCOLL_UINT8;
    case 2: return is_signed ? SHMCOLL_INT16 : SHMCOLL_UINT16;
    case 4: return is_signed ? SHMCOLL_INT32 : SHMCOLL_UINT32;
    default: return is_signed ? SHMCOLL_INT64 : SHMCOLL_UINT64;
    }
}

/* Formats are those of the struct module. Both of our processors are little-endian. */
static shmcoll_type type_of_format(const char *format, Py_ssize_t bytes)
{
    format += *format == '@' || *format == '=' || *format == '<' || *format == '^';
    const bool is_complex = *format == 'Z';
    format += is_complex;
    switch (*format && !format[1] ? *format : 'x') {
    case '?': return SHMCOLL_BOOL;
    case 'e': return SHMCOLL_FLOAT16;
    case 'f': return is_complex ? SHMCOLL_FLOAT_COMPLEX : SHMCOLL_FLOAT;
    case 'd': return is_complex ? SHMCOLL_DOUBLE_COMPLEX : SHMCOLL_DOUBLE;
    case 'g': return is_complex ? SHMCOLL_LONG_DOUBLE_COMPLEX : SHMCOLL_LONG_DOUBLE;
    case 'x': return SHMCOLL_BYTE;
    default: break;
    }
    return strchr("bhilqnBHILQN", *format) ? integer_type(bytes, Py_ISLOWER(*format))
                                           : SHMCOLL_BYTE;
}

static bool holds_objects(const char *format)
{
    for (bool in_name = false; *format; format++) {
        in_name ^= *format == ':';
        if (*format == 'O' && !in_name)
            return true;
    }
    return false;
}

static bool refuse(PyObject *exception, const char *name, const char *flaw)
{
    PyErr_Format(exception, "%s %s", name, flaw);
    return false;
}

static bool acquire_exported(struct buffer *buffer, PyObject *object, const char *name,
                             bool writable)
{
    Py_buffer *view = &buffer->view;
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) == 0) {
        if (view->format && holds_objects(view->format))
            return refuse(argument_error, name,
                          "holds Python objects, which mean nothing to another process");
        buffer->type = view->format ? type_of_format(view->format, view->itemsize) : SHMCOLL_UINT8;
    } else { /* NumPy has no format for dates, or for types from elsewhere such as bfloat16 */
        PyErr_Clear();
        if (PyObject_GetBuffer(object, view, PyBUF_STRIDES) != 0 || !read_dtype(buffer, object))
            return false;
        PyObject *dtype = PyObject_GetAttr(object, attributes[DTYPE]);
        PyObject *has_objects = dtype ? PyObject_GetAttrString(dtype, "hasobject") : nullptr;
        const bool is_plain = has_objects == Py_False;
        Py_XDECREF(has_objects);
        Py_XDECREF(dtype);
        if (!is_plain)
            return refuse(argument_error, name,
                          "has elements that mean nothing to another process");
    }
    if (!PyBuffer_IsContiguous(view, 'C'))
        return refuse(layout_error, name, "is not C-contiguous");
    return !(writable && view->readonly) || refuse(argument_error, name, "is read-only");
}

/* Takes over `answer`. */
static bool expect_answer(PyObject *answer, PyObject *wanted, const char *name, const char *flaw)
{
    Py_XDECREF(answer);
    return answer && (answer == wanted || refuse(layout_error, name, flaw));
}

static PyObject *ask(PyObject *tensor, enum attribute method)
{
    return PyObject_CallMethodNoArgs(tensor, attributes[method]);
}

static bool read_number(PyObject *number, uintptr_t *value)
{
    *value = number ? (uintptr_t)PyLong_AsVoidPtr(number) : 0;
    Py_XDECREF(number);
    return *value || !PyErr_Occurred();
}

static bool acquire_tensor(struct buffer *buffer, PyObject *tensor, const char *name)
{
    uintptr_t address, bytes;
    PyObject *is_cpu = PyObject_GetAttr(tensor, attributes[IS_CPU]);
    Py_XDECREF(is_cpu);
    if (!is_cpu) {
        PyErr_Format(PyExc_TypeError, "%s is a %s, not an array, a tensor or a buffer", name,
                     Py_TYPE(tensor)->tp_name);
        return false;
    }
    if (is_cpu != Py_True)
        return refuse(argument_error, name, "is not in the CPU's memory");
    if (!expect_answer(ask(tensor, IS_CONTIGUOUS), Py_True, name, "is not contiguous") ||
        !read_dtype(buffer, tensor) || !read_number(ask(tensor, DATA_PTR), &address) ||
        !read_number(PyObject_GetAttr(tensor, attributes[NBYTES]), &bytes))
        return false;
    if (bytes && !address)
        return refuse(layout_error, name, "has no memory of its own");
    /* A negation is lazy only in the imaginary part of a conjugate, contiguous if it is one number.
     */
    const bool is_complex = buffer->type == SHMCOLL_FLOAT_COMPLEX ||
                            buffer->type == SHMCOLL_DOUBLE_COMPLEX || buffer->type == SHMCOLL_BYTE;
    if ((is_complex || bytes <= sizeof(double)) &&
        !expect_answer(ask(tensor, is_complex ? IS_CONJ : IS_NEG), Py_False, name,
                       "is lazily conjugated or negated"))
        return false;
    Py_INCREF(tensor);
    buffer->is_tensor = true;
    buffer->view = (Py_buffer){ .buf = (void *)address, .obj = tensor, .len = (Py_ssize_t)bytes };
    return true;
}

static bool acquire(struct buffer *buffer, PyObject *object, const char *name, bool writable)
{
    buffer->view.obj = nullptr;
    buffer->is_tensor = false;
    return PyObject_CheckBuffer(object) ? acquire_exported(buffer, object, name, writable)
                                        : acquire_tensor(buffer, object, name);
}

bool operand_acquire(struct operand *operand, PyObject *object, const char *name, bool writable)
{
    operand->each = &operand->only;
    operand->count = 0;
    operand->is_list = false;
    if (!object || object == Py_None)
        return true;
    if (!PyList_Check(object) && !PyTuple_Check(object))
        return acquire(&operand->each[operand->count++], object, name, writable);
    PyObject *items = PySequence_Tuple(object); /* which cannot change under us */
    if (!items)
        return false;
    operand->is_list = true;
    operand->each = PyMem_Calloc((size_t)PyTuple_GET_SIZE(items) + 1, sizeof *operand->each);
    bool acquired = operand->each || PyErr_NoMemory();
    for (; acquired && operand->count < PyTuple_GET_SIZE(items); operand->count++)
        acquired = acquire(&operand->each[operand->count], PyTuple_GET_ITEM(items, operand->count),
                           name, writable);
    Py_DECREF(items);
    return acquired;
}

void operand_release(struct operand *operand)
{
    while (operand->count) {
        struct buffer *buffer = &operand->each[--operand->count];
        if (buffer->is_tensor)
            Py_DECREF(buffer->view.obj);
        else if (buffer->view.obj)
            PyBuffer_Release(&buffer->view);
    }
    if (operand->is_list)
        PyMem_Free(operand->each);
    operand->is_list = false;
}
