"""The private names of genlayer-test that existing suites use on `direct_vm` without an import."""
