"""Which addresses may be connected to, for code or a result that is not the user's own."""

import ipaddress
from typing import Literal

Reach = Literal["public", "local", "never"]

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_IPV4_COMPATIBLE = ipaddress.ip_network("::/96")
# Clouds hand out their machines' credentials here, and at link-local addresses.
_METADATA = frozenset(map(ipaddress.ip_address, ("100.100.100.200", "168.63.129.16", "fd00:ec2::254")))


def reach_of(text: str) -> Reach:
    """A "local" address needs a grant. No grant covers a "never"."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address) and not address.is_loopback:
        if address in _NAT64 or address in _IPV4_COMPATIBLE:
            address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        else:
            address = address.ipv4_mapped or address.sixtofour or address
    if address.is_link_local or address.is_multicast or address in _METADATA:
        return "never"
    return "public" if address.is_global and not getattr(address, "is_site_local", False) else "local"
