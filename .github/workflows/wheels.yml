name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        # Each builds natively, because the build copies OpenBLAS from the host's Python.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Build one abi3 wheel
        run: |
          python -m pip install "pip>=25.1" "cibuildwheel>=4.4,<5"
          python -m cibuildwheel --output-dir dist
        env:
          CIBW_BUILD: cp314-*
          CIBW_SKIP: "*-musllinux_*"
          CIBW_ARCHS: native
          # OpenBLAS needs glibc 2.27.
          CIBW_MANYLINUX_X86_64_IMAGE: manylinux_2_28
          CIBW_MANYLINUX_AARCH64_IMAGE: manylinux_2_28
          CIBW_BEFORE_ALL_LINUX: curl -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
          CIBW_ENVIRONMENT_LINUX: PATH=$HOME/.cargo/bin:$PATH
          CIBW_ENVIRONMENT_MACOS: MACOSX_DEPLOYMENT_TARGET=11.0
          CIBW_TEST_COMMAND: python {project}/.ci/smoke.py
      - name: Run the tests on the wheel
        run: |
          python -m pip install --group test dist/*.whl
          python -m pytest
      - name: Check size, symbols and the oldest NumPy
        if: runner.os == 'Linux'
        run: .ci/check-wheel dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Build the sdist, and install from it
        run: |
          pipx run build --sdist
          python -m pip install dist/*.tar.gz
          python .ci/smoke.py
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz
