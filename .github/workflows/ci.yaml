name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          install_only: true
          version: v0.31.0
      # Docker, Chromium with its driver, Java and Maven come with the runner.
      - name: Install SeaweedFS
        run: |
          "$CONDA/bin/conda" create --yes --quiet --prefix "$RUNNER_TEMP/programs" \
            --override-channels --channel conda-forge seaweedfs
          echo "$RUNNER_TEMP/programs/bin" >> "$GITHUB_PATH"
      - name: Install the emulators of Google's and Azure's stores
        run: |
          GOBIN="$RUNNER_TEMP/programs/bin" go install github.com/fsouza/fake-gcs-server@v1.56.1
          npm install --global --prefix "$RUNNER_TEMP/programs" azurite@3
      - name: Let Chromium's sandbox have its user namespace, which Ubuntu 24.04 denies
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: make lint
      - run: make test
        env:
          REQUIRE_PROGRAMS: "1"
