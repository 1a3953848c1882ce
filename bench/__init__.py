"""Measures Pumice beside its peers, and writes the tables and the chart of docs/benchmarks.md."""
