# `make docs` has Zensical build the manual into site/.
# Neither the build nor the pages need a network.
site_name: chainjig
use_directory_urls: false

theme:
  font: false
  features: [content.code.copy, navigation.footer]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            # This extension reads the `#:` comments that describe attributes.
            extensions: [griffe_sphinx]
            filters: ["!^_", "^__(init|call)__$", "!^harness$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_signature_annotations: true
            show_source: false
            summary: {classes: true}

nav:
  - index.md
  - Tutorials:
      - tutorials/genlayer.md
      - tutorials/ton.md
      - tutorials/substrate.md
      - tutorials/bittensor.md
  - GenLayer:
      - genlayer/direct-mode.md
      - genlayer/audit.md
      - genlayer/real-answers.md
      - genlayer/studio-mode.md
      - genlayer/networks.md
      - genlayer/embedded-network.md
      - genlayer/rules.md
      - genlayer/embeddings.md
      - genlayer/editor-types.md
  - TON:
      - ton/python-tests.md
      - ton/values.md
      - ton/tolk-tests.md
      - ton/fuzzing.md
      - ton/func-and-tact.md
      - ton/fees-and-versions.md
      - ton/engines.md
  - Substrate and Bittensor:
      - substrate/nodes.md
      - substrate/real-runtime.md
      - substrate/gates.md
      - substrate/bittensor.md
      - substrate/launch.md
  - Guides:
      - guides/installing.md
      - guides/exploring.md
      - guides/hypothesis.md
      - guides/mutation.md
      - guides/coverage.md
      - guides/costs.md
      - guides/report.md
      - guides/ci.md
  - Migrating:
      - migrating/genlayer-test.md
      - migrating/ton-sandbox.md
      - migrating/jest-tolk.md
      - migrating/bittensor-fake.md
  - Reference:
      - reference/index.md
      - reference/differences.md
      - reference/versions.md
      - glossary.md
      - performance.md
  - Python API:
      - reference/api/common.md
      - reference/api/genlayer.md
      - reference/api/gltest.md
      - reference/api/ton.md
      - reference/api/substrate.md
      - reference/api/bittensor.md
  - Internals:
      - internals/architecture.md
