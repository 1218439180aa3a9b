"""Times the gateway beside its peers, and on inputs of many shapes. See docs/performance.md."""
