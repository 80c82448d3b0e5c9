/* Every MPI collective, in every form, from one table. */
#include "mpi/interpose/dispatch.h"
#include "mpi/interpose/signatures.h"

/* clang-format off */
#define CALL(fields) &(const struct call){ UNWRAP fields }

#define BLOCKING_FORM(name, kind, parameters, arguments, fields) \
    INTERPOSE_AS(MPI_, name, IS_VERIFIED, (UNWRAP parameters MPI_Comm comm), (UNWRAP arguments comm)) \
    { \
        const int code = dispatch_blocking(kind, CALL(fields), comm); \
        return likely(code != DECLINED) ? code : verify_end(HOST(name)(UNWRAP arguments comm)); \
    }

#define NONBLOCKING_FORM(name, kind, parameters, arguments, fields) \
    INTERPOSE_AS(MPI_, name, 0, (UNWRAP parameters MPI_Comm comm, MPI_Request *request), \
                 (UNWRAP arguments comm, request)) \
    { \
        const int code = dispatch_nonblocking(kind, CALL(fields), comm, request, profiled); \
        return likely(code != DECLINED) ? code : HOST(name)(UNWRAP arguments comm, request); \
    }

#define PERSISTENT_FORM(prefix, label, name, kind, parameters, arguments, fields) \
    INTERPOSE_LABELLED(prefix, label, name, 0, \
                       (UNWRAP parameters MPI_Comm comm, MPI_Info info, MPI_Request *request), \
                       (UNWRAP arguments comm, info, request)) \
    { \
        const int code = HOST(label)(UNWRAP arguments comm, info, request); \
        return code == MPI_SUCCESS ? dispatch_persistent(kind, CALL(fields), comm, request) : code; \
    }

#ifdef OPEN_MPI /* release 4 has the persistent forms as extensions */
#define EXTENSION_FORM(name, ...) PERSISTENT_FORM(MPIX_, name##_extension, name, __VA_ARGS__)
#else
#define EXTENSION_FORM(...)
#endif
#define EXTENSION_FORM_c(...)

#define ALL_FORMS(Name, Iname, suffix, ...) \
    BLOCKING_FORM(Name##suffix, __VA_ARGS__) \
    NONBLOCKING_FORM(Iname##suffix, __VA_ARGS__) \
    PERSISTENT_FORM(MPI_, Name##_init##suffix, Name##_init##suffix, __VA_ARGS__) \
    EXTENSION_FORM##suffix(Name##_init, __VA_ARGS__)

#define ONE_A(s) s##count, s##type
#define MANY_A(s) s##counts, s##displs, s##type
#define TYPED_A(s) s##counts, s##displs, s##types
#define COUNTS_A(s) s##counts, s##type

ALL_FORMS(Barrier, Ibarrier, , BARRIER, (), (), (ALL_S))
COLLECTIVES_WITH(, int, int)
COLLECTIVES_WITH(_c, MPI_Count, MPI_Aint)
