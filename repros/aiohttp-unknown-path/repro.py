from aiohttp import web
from aiohttp.typedefs import Handler


@web.middleware
async def passing_on(request: web.Request, handler: Handler) -> web.StreamResponse:
    return await handler(request)


web.run_app(web.Application(middlewares=[passing_on]), path="server.sock")
