"""Numbered migrations and named queries, which `gateway.store` reads."""
