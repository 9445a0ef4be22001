"""Advertises the proxy by multicast DNS, for Home Assistant's discovery."""

import logging
import platform
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from ipaddress import ip_address

import ifaddr
import zeroconf
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from whovox_serve.config import Address

SERVICE_TYPE = "_wyoming._tcp.local."

_logger = logging.getLogger("whovox.serve")


@asynccontextmanager
async def advertise_service(addresses: Sequence[Address]) -> AsyncGenerator[None]:
    """Advertise the bound `addresses`, on their interfaces only. A failure is a warning."""
    hosts = [host for address in addresses for host in _expand_wildcard(address.host)]
    port = addresses[0].port
    name = f"whovox-{re.sub('[^a-zA-Z0-9]', '-', platform.node())[:40]}-{port}"
    async with AsyncExitStack() as stack:
        try:
            responder = await stack.enter_async_context(AsyncZeroconf(interfaces=hosts))
            info = AsyncServiceInfo(
                SERVICE_TYPE,
                f"{name}.{SERVICE_TYPE}",
                port=port,
                server=f"{name}.local.",
                parsed_addresses=hosts,
            )
            await responder.async_register_service(info, allow_name_change=True)
        except (OSError, RuntimeError, zeroconf.Error) as error:
            _logger.warning("the proxy is not advertised: %r", error)
        yield


def _expand_wildcard(host: str) -> list[str]:
    if not (address := ip_address(host)).is_unspecified:
        return [host]
    interface_addresses = [
        ip_address(entry.ip if isinstance(entry.ip, str) else entry.ip[0])
        for adapter in ifaddr.get_adapters()
        for entry in adapter.ips
    ]
    return [
        str(candidate)
        for candidate in interface_addresses
        if candidate.version == address.version
        and not (candidate.is_loopback or candidate.is_link_local)
    ]
