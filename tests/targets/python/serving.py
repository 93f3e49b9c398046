"""A server whose event loop reaches its data in a few steps, and sooner than it reaches main()."""
import asyncio
import os
import sys


class Server:
    def __init__(self):
        self.requests = [os.urandom(10000) for _ in range(800)]

    def tick(self):
        pass


class Service(Server):
    pass


async def serve():
    server = Server()
    asyncio.get_running_loop().call_later(3600, server.tick)
    asyncio.get_running_loop().call_soon(lambda: print("ready", flush=True))
    await asyncio.to_thread(sys.stdin.read)


async def main():
    await serve()


HOOKS = [Service().tick]
asyncio.run(main())
