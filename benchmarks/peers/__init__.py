"""The stacks that the gateway is compared with. Each verifies, dedupes and stores before it answers.

Run one as `python -m benchmarks.peers.NAME prepare|serve|work`.
"""
