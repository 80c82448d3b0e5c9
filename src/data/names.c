#include "data/names.h"
#include "data/kernels.h"

#define TYPE(name) [SHMCOLL_##name] = "SHMCOLL_" #name
#define BUILTIN(name) [OP_##name] = "SHMCOLL_" #name

const char *type_name(unsigned type)
{
    static const char *const names[TYPES] = {
        TYPE(BYTE),
        TYPE(BOOL),
        TYPE(INT8),
        TYPE(INT16),
        TYPE(INT32),
        TYPE(INT64),
        TYPE(UINT8),
        TYPE(UINT16),
        TYPE(UINT32),
        TYPE(UINT64),
        TYPE(FLOAT16),
        TYPE(BFLOAT16),
        TYPE(FLOAT),
        TYPE(DOUBLE),
        TYPE(LONG_DOUBLE),
        TYPE(FLOAT_COMPLEX),
        TYPE(DOUBLE_COMPLEX),
        TYPE(LONG_DOUBLE_COMPLEX),
        TYPE(SHORT_INT),
        TYPE(INT_INT),
        TYPE(LONG_INT),
        TYPE(FLOAT_INT),
        TYPE(DOUBLE_INT),
        TYPE(LONG_DOUBLE_INT),
        TYPE(FLOAT_FLOAT),
        TYPE(DOUBLE_DOUBLE)
    };
    return type && type < TYPES ? names[type] : "an unknown type";
}

const char *shmcoll_type_name(shmcoll_type type)
{
    return type_name(type);
}

size_t shmcoll_type_size(shmcoll_type type)
{
    return type && (unsigned)type < TYPES ? (size_t)basic_shapes[type].extent : 0;
}

const char *builtin_name(unsigned builtin)
{
    static const char *const names[BUILTINS] = { BUILTIN(SUM),  BUILTIN(PROD),   BUILTIN(MIN),
                                                 BUILTIN(MAX),  BUILTIN(LAND),   BUILTIN(LOR),
                                                 BUILTIN(LXOR), BUILTIN(BAND),   BUILTIN(BOR),
                                                 BUILTIN(BXOR), BUILTIN(MINLOC), BUILTIN(MAXLOC),
                                                 BUILTIN(AVG) };
    return builtin && builtin < BUILTINS ? names[builtin] : "a user's operation";
}
