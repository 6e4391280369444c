"""`agentd watch`: a Loop from its source alone."""

from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import handle
from agentd.cli.loops import drafts, loops, previews
from agentd.watch.previewing.naming import free, name_for


def define_watch(parser: ArgumentParser) -> None:
    handle(parser, _watch, "source")
    parser.add_argument("--kind", help="default: told from the source")
    parser.add_argument("--name", help="default: made from the source")
    parser.add_argument(
        "--preview", action="store_true", help="show what would match; save nothing"
    )
    drafts.add_fields(parser)


def _watch(args: Namespace) -> None:
    source = drafts.located(args.source, args.kind)
    kind = args.kind
    if not kind:
        import asyncio

        from agentd.cli.loops.recognise import recognise

        client.status()  # with no daemon, say so before anything is fetched
        # A mail account may have the name of a folder that happens to be here.
        readings = [*dict.fromkeys([args.source, source])]
        kind, source = asyncio.run(recognise(readings, drafts.given(args).get("options", {})))
    others = client.listing("/loops")["items"]
    name = args.name or free(name_for(source, kind), {loop["name"] for loop in others})
    (previews.show if args.preview else loops.create)(args, name, kind, source)
    watched = kind, source, drafts.given(args).get("options", {})
    same = [x["name"] for x in others if (x["kind"], x["source"], x["options"]) == watched]
    if same and not args.preview:
        output.warn(f"Loop {same[0]} watches that too; `agentd loop end {same[0]}` ends it")
