# rattler-build build --recipe packaging/conda -c conda-forge
package:
  name: shmcoll
  version: 0.1.0

source:
  path: ../..

build:
  string: ${{ mpi }}_h${{ hash }}
  script:
    - make -j"$CPU_COUNT" MPICC="$PREFIX/bin/mpicc" PREFIX="$PREFIX" install
    - $PYTHON -m pip install --no-deps --no-build-isolation .

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - make
  host:
    - ${{ mpi }}
    - libhwloc
    - libnuma
    - pip
    - python >=3.10
    - setuptools >=84
  run:
    - python

tests:
  - script:
      - shmcoll info
  - python:
      imports: [shmcoll]

about:
  summary: Collectives over shared memory, for MPI programs, C and Python
  license: MIT
  license_file: LICENSE
