"""A loopback server behind real TLS and a link with a delay."""

import asyncio
import ssl
import threading
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import urlsplit

import trustme


@contextmanager
def slow_tls_link(url, folder, *, delay_s):
    """Yields the variables that lead a runner there. `delay_s` is for a round trip."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    ports, is_ready, is_over = [urlsplit(url).port], threading.Event(), threading.Event()

    async def serve():
        # The delay lies outside TLS, so that the handshake is slow too.
        async with await _relay_to(ports, 0, context), await _relay_to(ports, delay_s / 2, None):
            is_ready.set()
            await asyncio.to_thread(is_over.wait)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    is_ready.wait(30)
    try:
        yield {"NEXUS_URL": f"https://127.0.0.1:{ports[-1]}", "SSL_CERT_FILE": folder / "ca.pem"}
    finally:
        is_over.set()
        thread.join()


async def _relay_to(ports, delay_s, context):
    """Relay to the last of `ports`, and add the relay's own."""
    relay = partial(_relay, ports[-1], delay_s)
    server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    ports.append(server.sockets[0].getsockname()[1])
    return server


async def _relay(port, delay_s, reader, writer):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    with suppress(asyncio.CancelledError):
        await asyncio.gather(_copy(reader, far_writer, delay_s), _copy(far_reader, writer, delay_s))


async def _copy(reader, writer, delay_s):
    try:
        with suppress(OSError):
            while data := await reader.read(65536):
                await asyncio.sleep(delay_s)
                writer.write(data)
    finally:
        writer.close()
