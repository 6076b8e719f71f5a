"""Field types for the owner's mail addresses."""

import re
from typing import Annotated

from pydantic import AfterValidator

from heartbeatd.adapter import OneOrMany


def _address(address: str) -> str:
    if not re.fullmatch(r"[^\s@<>]+@[^\s@<>]+", address):
        raise ValueError('expected an address alone, such as "you@example.org"')
    return address.lower()


Address = Annotated[str, AfterValidator(_address)]
Addresses = Annotated[tuple[Address, ...], OneOrMany]
