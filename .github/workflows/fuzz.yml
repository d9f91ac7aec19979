# Tests gridproof itself each night, as docs/fuzzing.md describes.
name: Fuzz
on:
  schedule: [{ cron: "17 3 * * *" }]
  workflow_dispatch:
permissions: { contents: read }

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.12" }
      - uses: dtolnay/rust-toolchain@stable
      - run: make wheel
      - uses: actions/upload-artifact@v7
        with: { name: wheel, path: dist }

  fuzz:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix: { shard: [1, 2, 3, 4] }
    steps:
      - uses: actions/setup-python@v7
        with: { python-version: "3.12" }
      - uses: actions/download-artifact@v8
        with: { name: wheel }
      - run: pip install ./*.whl
      - run: gridproof fuzz --seed ${{ github.run_number }} --runs 2000000 --shard ${{ matrix.shard }}/4 --format json > shard-${{ matrix.shard }}.json
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with: { name: "shard-${{ matrix.shard }}", path: "shard-*.json\ngridproof-fuzz" }

  total:
    needs: [build, fuzz]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v7
        with: { python-version: "3.12" }
      - uses: actions/download-artifact@v8
        with: { merge-multiple: true }
      - run: pip install ./*.whl
      - run: gridproof fuzz --merge shard-*.json
