name: Wheel
on:
  push: { branches: [main], tags: ["v*"] }
  workflow_dispatch:
permissions: { contents: read }

jobs:
  wheel:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # Z3 needs glibc 2.27, and this is the oldest image that has it.
    container: quay.io/pypa/manylinux_2_28_x86_64
    steps:
      - uses: actions/checkout@v7
      - uses: dtolnay/rust-toolchain@stable
      - run: make wheel PYTHON=/opt/python/cp312-cp312/bin/python
      - run: .ci/install-test dist/*.whl
      - uses: actions/upload-artifact@v7
        with: { name: wheel, path: dist, if-no-files-found: error }
