"""Conjugate gradients on a small one-dimensional Laplacian, through PETSc."""

from petsc4py import PETSc

ROWS = 1000

matrix = PETSc.Mat().createAIJ([ROWS, ROWS], nnz=3)
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, ROWS)):
        matrix[row, column] = 2.0 if column == row else -1.0
matrix.assemble()
solution, load = matrix.createVecs()
load.set(1.0)
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.getPC().setType("jacobi")
for _ in range(1000):
    solver.solve(load, solution)
PETSc.Sys.Print(solver.getIterationNumber(), "iterations, norm", solution.norm())
