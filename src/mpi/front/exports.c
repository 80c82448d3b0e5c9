/* Every name that any family interposes, as a jump that leaves the arguments and the caller as they
 * are. */
#include "mpi/front/front.h"

/* clang-format off */
#if defined(__x86_64__)
#define JUMP(export) "endbr64; lea " export "(%rip), %r11; jmp *(%r11)"
#define DETOUR \
    "endbr64; sub $56, %rsp; .cfi_adjust_cfa_offset 56\n" \
    "mov %rdi, (%rsp); mov %rsi, 8(%rsp); mov %rdx, 16(%rsp); mov %rcx, 24(%rsp)\n" \
    "mov %r8, 32(%rsp); mov %r9, 40(%rsp)\n" \
    "mov %r11, %rdi; mov 56(%rsp), %rsi; call front_choose\n" \
    "mov (%rsp), %rdi; mov 8(%rsp), %rsi; mov 16(%rsp), %rdx; mov 24(%rsp), %rcx\n" \
    "mov 32(%rsp), %r8; mov 40(%rsp), %r9\n" \
    "add $56, %rsp; .cfi_adjust_cfa_offset -56; jmp *%rax"
#else
#define JUMP(export) \
    "hint #34; adrp x17, " export "; add x17, x17, :lo12:" export "; ldar x16, [x17]; br x16"
#define DETOUR \
    "hint #34; stp x29, x30, [sp, #-80]!; .cfi_adjust_cfa_offset 80; .cfi_rel_offset x30, 8\n" \
    "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]\n" \
    "mov x0, x17; mov x1, x30; bl front_choose; mov x16, x0\n" \
    "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]; ldp x6, x7, [sp, #64]\n" \
    "ldp x29, x30, [sp], #80; .cfi_adjust_cfa_offset -80; .cfi_restore x30; br x16"
#endif

#define FUNCTION(name, code) \
    __asm__(".pushsection .text; .p2align 4; .globl " name "; .type " name ", %function\n" \
            name ": .cfi_startproc\n" code "\n.cfi_endproc; .size " name ", . - " name "; .popsection");

FUNCTION("front_detour", ".hidden front_detour\n" DETOUR)

#define EXPORT(symbol) \
    __attribute__((used)) struct export export_##symbol = { __extension__(void *)front_detour, #symbol, nullptr }; \
    FUNCTION(#symbol, JUMP("export_" #symbol))
#define STANDARD(name) EXPORT(MPI_##name) EXPORT(PMPI_##name)
#define EXTENSION(name) EXPORT(MPIX_##name) EXPORT(PMPIX_##name)
#define FORMS(Name, Iname, suffix) \
    STANDARD(Name##suffix) STANDARD(Iname##suffix) STANDARD(Name##_init##suffix)
#define COLLECTIVE(Name, Iname) FORMS(Name, Iname, ) FORMS(Name, Iname, _c) EXTENSION(Name##_init)

FORMS(Barrier, Ibarrier, ) EXTENSION(Barrier_init)
COLLECTIVE(Bcast, Ibcast)
COLLECTIVE(Gather, Igather) COLLECTIVE(Gatherv, Igatherv)
COLLECTIVE(Scatter, Iscatter) COLLECTIVE(Scatterv, Iscatterv)
COLLECTIVE(Allgather, Iallgather) COLLECTIVE(Allgatherv, Iallgatherv)
COLLECTIVE(Alltoall, Ialltoall) COLLECTIVE(Alltoallv, Ialltoallv) COLLECTIVE(Alltoallw, Ialltoallw)
COLLECTIVE(Neighbor_allgather, Ineighbor_allgather)
COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv)
COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall)
COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv)
COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw)
COLLECTIVE(Reduce, Ireduce) COLLECTIVE(Allreduce, Iallreduce)
COLLECTIVE(Reduce_scatter, Ireduce_scatter) COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block)
COLLECTIVE(Scan, Iscan) COLLECTIVE(Exscan, Iexscan)

STANDARD(Init) STANDARD(Init_thread) STANDARD(Session_init) STANDARD(Op_free)
STANDARD(Start) STANDARD(Startall) STANDARD(Cancel) STANDARD(Request_free) STANDARD(Request_get_status)
STANDARD(Wait) STANDARD(Waitall) STANDARD(Waitany) STANDARD(Waitsome)
STANDARD(Test) STANDARD(Testall) STANDARD(Testany) STANDARD(Testsome)
STANDARD(Comm_dup) STANDARD(Comm_dup_with_info) STANDARD(Comm_split) STANDARD(Comm_split_type)
STANDARD(Comm_create) STANDARD(Comm_create_group) STANDARD(Cart_create) STANDARD(Cart_sub)
STANDARD(Graph_create) STANDARD(Dist_graph_create) STANDARD(Dist_graph_create_adjacent)
STANDARD(Intercomm_create) STANDARD(Intercomm_merge)
EXTENSION(Comm_revoke) EXTENSION(Comm_shrink)

__attribute__((visibility("default"))) const char shmcoll_private_front;
