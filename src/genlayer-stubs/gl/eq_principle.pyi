from genlayer import _shared

strict_eq: _shared.Strict
prompt_comparative: _shared.Comparative
prompt_non_comparative: _shared.NonComparative
