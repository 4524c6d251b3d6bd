"""Gives a process an address on the recorder."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from flipwatch.core.providers.routing import agent_environment
from flipwatch.core.runtime.proxy_endpoint import AgentSettings, ProxyEndpoint
from flipwatch.core.runtime.services import Services


@asynccontextmanager
async def open_endpoint(services: Services, settings: AgentSettings) -> AsyncIterator[ProxyEndpoint]:
    """Yield an endpoint whose `environment` sends a process's model calls to the recorder."""
    endpoint = ProxyEndpoint(settings)
    if not (settings.upstream or services.offline):
        yield endpoint
        return
    from flipwatch.core.runtime.proxy_server import ProxyServer  # aiohttp's server is slow to import

    async with services.resource(ProxyServer, ProxyServer).connect(endpoint) as endpoint.url:
        endpoint.environment = agent_environment(
            endpoint.url, settings.upstream, settings.env, settings.base_url_env, offline=services.offline
        )
        yield endpoint
