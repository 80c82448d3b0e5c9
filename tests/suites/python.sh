# shellcheck shell=bash
# The package, built from a source archive, in the environment that scripts/install-dependencies makes.
export python=${PYTHON_PREFIX:-$HOME/.cache/shmcoll-python}/bin/python
if [[ ! -x $python ]]; then
    skip "PyTorch comes through micromamba"
    return
fi

installs_from_an_archive() {
    mkdir "$WORK/source"
    git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$WORK/source"
    (cd "$WORK/source" && "$python" -c 'from setuptools import build_meta; build_meta.build_sdist("..")')
    "$python" -m pip install --no-index --no-deps --no-build-isolation --target "$WORK/site" "$WORK"/shmcoll-*.tar.gz
}

LIMIT=300 check "pip install" installs_from_an_archive
for file in tests/python/test_*.py; do
    LIMIT=300 check "$file" env PYTHONPATH="$WORK/site" GLOO_SOCKET_IFNAME=lo "$python" -m pytest -q "$file"
done
