"""For a Spack repository, as packages/shmcoll/package.py, beside the archive from `make dist`."""

from pathlib import Path

from spack.package import conflicts, depends_on, license, variant, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Shmcoll(MakefilePackage):
    """Collectives over shared memory, under an unmodified MPI program or through a C API."""

    license("MIT")

    version("0.1.0", url=(Path(__file__).parent / "shmcoll-0.1.0.tar.gz").as_uri())

    variant("mpi", default=True, description="Build the interposer for the MPI's family")

    depends_on("c", type="build")
    conflicts("%gcc@:15")
    conflicts("%clang@:21")
    depends_on("hwloc@2:")
    depends_on("numactl")
    depends_on("mpi", when="+mpi")

    @property
    def build_targets(self) -> list[str]:
        return [f"MPICC={self.spec['mpi'].mpicc if self.spec.satisfies('+mpi') else ''}"]

    @property
    def install_targets(self) -> list[str]:
        return [*self.build_targets, f"PREFIX={self.prefix}", "install"]
