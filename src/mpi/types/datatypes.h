/* MPI's datatypes and operations, as shapes and reducers. */
#pragma once

#include "data/reducer.h"
#include "mpi/host/handle_map.h"
#include "mpi/host/host.h"

/* To shapes; and to builtins, where BUILTINS marks operations that no collective takes. */
extern struct handle_map type_map, op_map;

shmcoll_status datatypes_start(void);
/* Decodes a derived type at its first use. Null sets the last error. */
COLD const struct shape *datatype_learn(MPI_Datatype type);
/* A reference to a new or known shape, or null. */
const struct shape *datatype_decode(MPI_Datatype type);
/* The shape for a Fortran kind of `bytes`, which acts as `like` does. */
const struct shape *datatype_of_kind(shmcoll_type like, int bytes);
bool bind_other_op(struct reducer *reducer, MPI_Op op, MPI_Datatype type,
                   const struct shape *shape);

INLINE const struct shape *datatype_shape(uintptr_t type)
{
    const struct shape *shape = map_get(&type_map, type);
    return likely(shape) ? shape : datatype_learn((MPI_Datatype)type);
}

INLINE bool datatype_bind_op(struct reducer *reducer, uintptr_t op, uintptr_t type,
                             const struct shape *shape)
{
    const uintptr_t builtin = (uintptr_t)map_get(&op_map, op);
    return likely(builtin < BUILTINS && reducer_bind(reducer, (enum builtin)builtin, shape)) ||
           bind_other_op(reducer, (MPI_Op)op, (MPI_Datatype)type, shape);
}
