"""Benchmarks, run by hand as `python -m kiosko_platform_tests.benchmarks.NAME`."""
