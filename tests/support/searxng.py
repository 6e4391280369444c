"""SearXNG's search endpoint, on a `Site`."""

from aiohttp import web


def searxng(site, results=(), formats=("html", "json"), unresponsive=()):
    """Returns the instance's address."""

    async def search(request):
        query, wanted = request.query.get("q"), request.query.get("format", "html")
        if wanted not in formats:
            raise web.HTTPForbidden
        if wanted != "json":
            return web.Response(text="<html></html>", content_type="text/html")
        if not query or not request.query.get("pageno", "1").isdecimal():
            return web.json_response({"error": "No query"}, status=400)
        echoes = {key: [query] for key in ("answers", "corrections", "suggestions")}
        found = {"results": list(results), "unresponsive_engines": list(unresponsive)}
        return web.json_response({"query": query, "infoboxes": [], **echoes, **found})

    site.handle("/search", search)
    return site.url("/")
