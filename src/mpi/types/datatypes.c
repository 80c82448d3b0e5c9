#include "mpi/types/datatypes.h"
#include "mpi/interposer.h"

#include <limits.h>

struct handle_map type_map, op_map;
static int shape_keyval;

/* Shapes with no kernel of their own. */
#define OPAQUE(bytes) { .size = (bytes), .extent = (bytes), .one_run = true, .dense = true }
static const struct shape logicals[] = { OPAQUE(1), OPAQUE(2), OPAQUE(4), OPAQUE(8) };
static const struct shape wide_integer = OPAQUE(16), wide_real = OPAQUE(16),
                          wide_complex = OPAQUE(32);

/* The host folds these, and the user's operations. They run only in blocking calls. */
static thread_local struct host_op {
    MPI_Op op;
    MPI_Datatype type;
} host_op;

const struct shape *datatype_of_kind(shmcoll_type like, int bytes)
{
    const int doublings = bytes > 0 ? __builtin_ctz((unsigned)bytes) : 0;
    if (bytes != 1 << doublings)
        return nullptr;
    switch (like) {
    case SHMCOLL_BOOL: return bytes <= 8 ? &logicals[doublings] : nullptr;
    case SHMCOLL_INT8:
    case SHMCOLL_UINT8: return bytes <= 8 ? &basic_shapes[like + doublings] : &wide_integer;
    case SHMCOLL_FLOAT:
        return bytes < 2    ? nullptr
               : bytes == 2 ? &basic_shapes[SHMCOLL_FLOAT16]
               : bytes <= 8 ? &basic_shapes[like + doublings - 2]
                            : &wide_real;
    case SHMCOLL_FLOAT_COMPLEX:
        return bytes < 8     ? nullptr
               : bytes <= 16 ? &basic_shapes[like + doublings - 3]
                             : &wide_complex;
    default: return &basic_shapes[like];
    }
}

struct named_type {
    MPI_Datatype handle;
    shmcoll_type like; /* a kind's size picks among its relatives */
};

/* Packing nothing makes the host check a handle, without calling the program's error handler. */
static bool host_can_pack(MPI_Datatype type)
{
    char nothing[1] = "";
    return type && type != host.null_type &&
           !host.Pack(nothing, 0, type, nothing, 1, &(int){}, interposer.private_world);
}

static bool is_usable(MPI_Datatype type)
{
#ifdef OPEN_MPI /* its collectives take an uncommitted type in some places */
    return type && type != host.null_type;
#else
    return host_can_pack(type);
#endif
}

static bool name_type(struct named_type type)
{
    int bytes = 0;
    if (!host_can_pack(type.handle) || host.Type_size(type.handle, &bytes))
        return true;
    const struct shape *shape = type.like > SHMCOLL_DOUBLE_COMPLEX
                                    ? &basic_shapes[type.like]
                                    : datatype_of_kind(type.like, bytes);
    return !shape || shape->size != (size_t)bytes ||
           map_set(&type_map, (uintptr_t)type.handle, shape);
}

/* An Open MPI that was built without Fortran lacks these, but the one that runs may have them. */
#ifdef OPEN_MPI
#define OPTIONAL(NAME, name) ((MPI_Datatype)host_global("ompi_mpi_" #name))
#else
#define OPTIONAL(NAME, name) MPI_##NAME
#endif

static bool name_types(void)
{
    const shmcoll_type sign = SHMCOLL_INT8, unsign = SHMCOLL_UINT8, real = SHMCOLL_FLOAT,
                       complex = SHMCOLL_FLOAT_COMPLEX;
    /* clang-format off */
    const struct named_type types[] = {
        { MPI_BYTE, SHMCOLL_BYTE }, { MPI_CHAR, CHAR_MIN ? sign : unsign },
        { MPI_SIGNED_CHAR, sign }, { MPI_SHORT, sign }, { MPI_INT, sign }, { MPI_LONG, sign },
        { MPI_LONG_LONG, sign }, { MPI_INT8_T, sign }, { MPI_INT16_T, sign },
        { MPI_INT32_T, sign }, { MPI_INT64_T, sign }, { MPI_AINT, sign }, { MPI_OFFSET, sign },
        { MPI_COUNT, sign }, { MPI_INTEGER, sign }, { OPTIONAL(INTEGER1, integer1), sign },
        { OPTIONAL(INTEGER2, integer2), sign }, { OPTIONAL(INTEGER4, integer4), sign },
        { OPTIONAL(INTEGER8, integer8), sign },
        { MPI_UNSIGNED_CHAR, unsign }, { MPI_UNSIGNED_SHORT, unsign }, { MPI_UNSIGNED, unsign },
        { MPI_UNSIGNED_LONG, unsign }, { MPI_UNSIGNED_LONG_LONG, unsign }, { MPI_UINT8_T, unsign },
        { MPI_UINT16_T, unsign }, { MPI_UINT32_T, unsign }, { MPI_UINT64_T, unsign },
        { MPI_FLOAT, real }, { MPI_DOUBLE, real }, { MPI_REAL, real }, { OPTIONAL(REAL4, real4), real },
        { OPTIONAL(REAL8, real8), real }, { MPI_DOUBLE_PRECISION, real },
        { MPI_LONG_DOUBLE, SHMCOLL_LONG_DOUBLE },
        { MPI_C_FLOAT_COMPLEX, complex }, { MPI_C_DOUBLE_COMPLEX, complex },
        { MPI_CXX_FLOAT_COMPLEX, complex }, { MPI_CXX_DOUBLE_COMPLEX, complex },
        { MPI_COMPLEX, complex }, { MPI_DOUBLE_COMPLEX, complex },
        { OPTIONAL(COMPLEX8, complex8), complex }, { OPTIONAL(COMPLEX16, complex16), complex },
        { MPI_C_LONG_DOUBLE_COMPLEX, SHMCOLL_LONG_DOUBLE_COMPLEX },
        { MPI_CXX_LONG_DOUBLE_COMPLEX, SHMCOLL_LONG_DOUBLE_COMPLEX },
        { MPI_C_BOOL, SHMCOLL_BOOL }, { MPI_CXX_BOOL, SHMCOLL_BOOL }, { MPI_LOGICAL, SHMCOLL_BOOL },
        { MPI_SHORT_INT, SHMCOLL_SHORT_INT }, { MPI_2INT, SHMCOLL_INT_INT },
        { MPI_2INTEGER, SHMCOLL_INT_INT }, { MPI_LONG_INT, SHMCOLL_LONG_INT },
        { MPI_FLOAT_INT, SHMCOLL_FLOAT_INT }, { MPI_DOUBLE_INT, SHMCOLL_DOUBLE_INT },
        { MPI_LONG_DOUBLE_INT, SHMCOLL_LONG_DOUBLE_INT }, { MPI_2REAL, SHMCOLL_FLOAT_FLOAT },
        { MPI_2DOUBLE_PRECISION, SHMCOLL_DOUBLE_DOUBLE },
#ifdef MPI_REAL16
        { MPI_REAL16, real }, { MPI_COMPLEX32, complex },
#endif
#ifdef MPI_INTEGER16
        { MPI_INTEGER16, sign },
#endif
#ifdef MPI_LOGICAL1
        { MPI_LOGICAL1, SHMCOLL_BOOL }, { MPI_LOGICAL2, SHMCOLL_BOOL },
        { MPI_LOGICAL4, SHMCOLL_BOOL }, { MPI_LOGICAL8, SHMCOLL_BOOL },
#endif
    };
    /* clang-format on */
    bool named = true;
    for (size_t i = 0; i < LENGTH(types); i++)
        named &= name_type(types[i]);
    return named;
}

static bool name_ops(void)
{
    const MPI_Op ops[] = { MPI_SUM,    MPI_PROD,   MPI_MIN,     MPI_MAX,   MPI_LAND,
                           MPI_LOR,    MPI_LXOR,   MPI_BAND,    MPI_BOR,   MPI_BXOR,
                           MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP, MPI_OP_NULL };
    bool named = true;
    for (uintptr_t i = 0; i < LENGTH(ops); i++)
        named &= map_set(&op_map, (uintptr_t)ops[i], (void *)(i < OP_MAXLOC ? i + 1 : BUILTINS));
    return named;
}

static int decline_copy(MPI_Datatype, int, void *, void *, void *, int *copied)
{
    *copied = 0;
    return MPI_SUCCESS;
}

static int forget_type(MPI_Datatype type, int, void *shape, void *)
{
    map_set(&type_map, (uintptr_t)type, nullptr);
    shape_release(shape);
    return MPI_SUCCESS;
}

shmcoll_status datatypes_start(void)
{
    if (host.Type_create_keyval(decline_copy, forget_type, &shape_keyval, nullptr) != MPI_SUCCESS)
        return fail(SHMCOLL_ERR_SYSTEM, "the MPI has no attribute key to spare");
    return name_types() && name_ops() ? SHMCOLL_SUCCESS : out_of_memory();
}

const struct shape *datatype_learn(MPI_Datatype type)
{
    static pthread_mutex_t learning = PTHREAD_MUTEX_INITIALIZER;
    set_error("the datatype is null, not committed, or not one that shmcoll can lay out");
    if (!is_usable(type))
        return nullptr;
    pthread_mutex_lock(&learning);
    const struct shape *shape = map_get(&type_map, (uintptr_t)type);
    if (!shape && (shape = datatype_decode(type))) {
        host.Type_set_attr(type, shape_keyval, (void *)shape);
        map_set(&type_map, (uintptr_t)type, shape);
    }
    pthread_mutex_unlock(&learning);
    return shape;
}

static void fold_in_host(const void *left, void *right, size_t count, void *context)
{
    const struct host_op *bound = context;
    host.Reduce_local(left, right, (int)count, bound->type, bound->op);
}

static bool host_can_fold(enum builtin builtin, const struct shape *shape)
{
    const shmcoll_type like = shape == &wide_integer   ? SHMCOLL_INT64
                              : shape == &wide_real    ? SHMCOLL_DOUBLE
                              : shape == &wide_complex ? SHMCOLL_DOUBLE_COMPLEX
                                                       : 0;
    return kernels->fold[like][builtin];
}

bool bind_other_op(struct reducer *reducer, MPI_Op op, MPI_Datatype type, const struct shape *shape)
{
    const enum builtin builtin = (enum builtin)(uintptr_t)map_get(&op_map, (uintptr_t)op);
    /* Compilers differ on the bits of .true., and bitwise operations keep any. */
    for (size_t i = 0; i < LENGTH(logicals); i++)
        if (shape == &logicals[i] && builtin >= OP_LAND && builtin <= OP_LXOR)
            return reducer_bind(reducer, builtin + OP_BAND - OP_LAND,
                                &basic_shapes[SHMCOLL_UINT8 + i]);
    int commutes = 1;
    set_error("the operation does not apply to the datatype");
    if (!op || builtin == BUILTINS ||
        (builtin ? !host_can_fold(builtin, shape) : host.Op_commutative(op, &commutes)))
        return false;
    host_op = (struct host_op){ op, type };
    reducer_bind_user(reducer, (struct user_op){ .function = fold_in_host,
                                                 .context = &host_op,
                                                 .shape = shape,
                                                 .width = 1,
                                                 .flags = commutes ? SHMCOLL_OP_COMMUTATIVE : 0 });
    return true;
}
