"""A real Alertmanager on loopback, without clustering."""

import shutil
from contextlib import asynccontextmanager, suppress

import anyio
import httpx

from tests.support.programs import require
from tests.web.site import free_port


@asynccontextmanager
async def alertmanager(folder, config):
    """Yield a client for its API. `config` is the text of alertmanager.yml."""
    program = shutil.which("alertmanager") or require("prometheus-alertmanager")
    address, file = f"127.0.0.1:{free_port()}", folder / "alertmanager.yml"
    file.write_text(config)
    command = [program, f"--config.file={file}", f"--storage.path={folder / 'alertmanager'}"]
    command += [f"--web.listen-address={address}", f"--web.external-url=http://{address}"]
    async with await anyio.open_process(
        [*command, "--cluster.listen-address=", "--log.level=error"]
    ) as server:
        try:
            async with httpx.AsyncClient(base_url=f"http://{address}", trust_env=False) as client:
                await _wait_until_ready(server, client)
                yield client
        finally:
            with suppress(ProcessLookupError):
                server.kill()


async def _wait_until_ready(server, client):
    with anyio.fail_after(60):
        while server.returncode is None:
            with suppress(httpx.TransportError):
                if (await client.get("/-/ready")).is_success:
                    return
            await anyio.sleep(0.05)
    raise AssertionError("Alertmanager did not start")
