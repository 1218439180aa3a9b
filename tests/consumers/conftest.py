from tests.support.kit import gateway_config, gateway_postgres  # noqa: F401
