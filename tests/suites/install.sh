# shellcheck shell=bash
# The installed tree, after being moved, and what it exports.
. tests/mpi-env.sh
export tree="$WORK/moved tree"

installs() {
    make -s BUILD="$BUILD" install DESTDIR="$WORK/staging" PREFIX=/opt/x
    cp -a "$WORK/staging/opt/x" "$tree"
    ln -s "$tree" "$WORK/tree"
    make -s BUILD="$BUILD" uninstall DESTDIR="$WORK/staging" PREFIX=/opt/x
    [[ -z $(find "$WORK/staging" ! -type d) ]]
}

links_with_pkg_config() {
    local flags
    read -ra flags <<<"$(PKG_CONFIG_PATH=$WORK/tree/lib/pkgconfig pkg-config --cflags --libs shmcoll)"
    "$@" -Wall -Wextra -Wpedantic -Werror examples/hello.c -x none "${flags[@]}" -o "$WORK/hello"
    prints 0 'sum of 3 ranks is 3' "$tree/bin/shmcoll" launch -n 3 "$WORK/hello"
}

links_statically() {
    cc examples/hello.c -I"$tree/include" "$tree/lib/libshmcoll.a" -lnuma -lm -pthread -o "$WORK/hello"
    prints 0 'sum of 2 ranks is 1' "$tree/bin/shmcoll" launch -n 2 "$WORK/hello"
}

links_with_cmake() {
    mkdir "$WORK/project"
    cat >"$WORK/project/CMakeLists.txt" <<CMAKE
cmake_minimum_required(VERSION 4.4)
project(hello C)
find_package(shmcoll 0.1 REQUIRED)
add_executable(hello "$PWD/examples/hello.c")
target_link_libraries(hello shmcoll::shmcoll)
CMAKE
    cmake -S "$WORK/project" -B "$WORK/project/build" -DCMAKE_PREFIX_PATH="$tree"
    cmake --build "$WORK/project/build"
    "$WORK/project/build/hello"
}

loads_as_a_module() {
    make -s BUILD="$BUILD" install PREFIX="$WORK/site-wide"
    eval "$(modulecmd sh load "$WORK/site-wide/share/modulefiles/shmcoll/"*)"
    prints 0 'accelerated 2 of 2' env SHMCOLL_REPORT=1 mpiexec.openmpi -n 2 "$BUILD/tests/openmpi/cases" plain
}

exports_only_its_names() {
    silent sh -c "nm -D --defined-only '$tree/lib/libshmcoll.so' | grep -Ev 'shmcoll_.*@@SHMCOLL_0|A SHMCOLL_0'; true"
    silent sh -c "nm -g --defined-only '$tree/lib/libshmcoll.a' | grep ' ' | grep -v ' shmcoll_'; true"
    silent sh -c "nm -D --defined-only '$tree/lib/libshmcoll-mpich.so' | grep -Ev ' (P?MPIX?|shmcoll)_'; true"
    silent sh -c "ldd '$tree/lib/libshmcoll-mpi.so' | grep -Ev 'libc\.|libdl\.|ld-linux|vdso'; true"
    silent sh -c "ldd '$tree/lib/libshmcoll-openmpi.so' | grep libmpi; true"
}

check "install and uninstall" installs
check "the main job" prints 0 'accelerated 2 of 2' env SHMCOLL_REPORT=1 \
    mpiexec.mpich -n 2 "$tree/bin/shmcoll" run "$BUILD/tests/mpich/cases" plain
check "C99 with pkg-config" links_with_pkg_config cc -std=c99
check "C++ with pkg-config" links_with_pkg_config c++ -x c++
check "static linking" links_statically
check "the module file" loads_as_a_module
check "CMake" links_with_cmake
check "exports" exports_only_its_names
