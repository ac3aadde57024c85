name: chainjig
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # pyproject.toml says where chainjig comes from. That URL must be one that GitHub can reach.
      - name: Install
        run: |
          python -m pip install 'pip>=25.1'
          python -m pip install --group dev
      # To accept a rise in costs, run `pytest --costs update` and commit chainjig-costs.json.
      - name: Check the tests and the costs
        run: pytest --costs check --cov=contracts --chain-report report.html
      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report.html
          if-no-files-found: ignore
