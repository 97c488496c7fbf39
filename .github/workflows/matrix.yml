name: matrix
on: [push, pull_request]
permissions: {contents: read}
jobs:
  scripts:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: npm ci && npm run lint
  tox:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", env: "lint,types"}
          - {python: "3.11", env: lowest}
          - {python: "3.11", env: py311-torch26}
          - {python: "3.12", env: py312-torch210}
          - {python: "3.13", env: py313-torch216}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "${{ matrix.python }}"}
      - run: pip install tox tox-uv
      - run: tox -e ${{ matrix.env }}
        env: {UV_TORCH_BACKEND: cpu}
