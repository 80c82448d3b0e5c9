/* A serial library with an MPI of its own, whose handles mean nothing to a real one. */
#include <string.h>

int MPI_Init(int *argc, char ***argv);
int MPI_Allreduce(const void *in, void *out, int count, int bytes, int op, int comm);
double doubled(double number);

int MPI_Init(int *, char ***)
{
    return 0;
}

int MPI_Allreduce(const void *in, void *out, int count, int bytes, int, int)
{
    memcpy(out, in, (size_t)count * (size_t)bytes);
    return 0;
}

#ifdef WHOLE /* then it passes for an MPI of no known family */
int PMPI_Comm_rank;
#endif

double doubled(double number)
{
    double sum = 0;
    MPI_Init(nullptr, nullptr);
    MPI_Allreduce(&number, &sum, 1, sizeof number, 0, 0);
    return 2 * sum;
}
