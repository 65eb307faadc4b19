"""Has the real Azure CLI's parser read each command line on standard input. None is run."""

import json
import socket
import sys
from typing import Any, NoReturn

from azure.cli.core import get_default_cli  # type: ignore[import-not-found]
from azure.cli.core.commands.events import EVENT_INVOKER_PRE_LOAD_ARGUMENTS  # type: ignore[import-not-found]
from azure.cli.core.parser import AzCliCommandParser  # type: ignore[import-not-found]
from knack import events  # type: ignore[import-not-found]


def no_network(*_: Any) -> NoReturn:
    raise OSError("this check makes no connection")


def refuse(_: Any, message: str) -> NoReturn:
    """In place of the CLI's own, which asks a service for advice."""
    raise ValueError(message)


def parse(arguments: list[str]) -> None:
    cli = get_default_cli()
    cli.invocation = cli.invocation_cls(
        cli_ctx=cli, parser_cls=cli.parser_cls, commands_loader_cls=cli.commands_loader_cls, help_cls=cli.help_cls
    )
    loader, parser = cli.invocation.commands_loader, cli.invocation.parser
    command = " ".join(arguments).split(" --")[0]
    table = loader.load_command_table(arguments)
    if command not in table:
        raise ValueError("there is no such command")
    loader.command_table = {command: table[command]}
    loader.command_name = cli.invocation.data["command_string"] = command
    cli.raise_event(EVENT_INVOKER_PRE_LOAD_ARGUMENTS, commands_loader=loader)
    loader.load_arguments(command)
    cli.raise_event("CommandInvoker.OnPostLoadArguments", commands_loader=loader)
    cli.raise_event(events.EVENT_INVOKER_POST_CMD_TBL_CREATE, commands_loader=loader)
    parser.cli_ctx = cli
    parser.load_command_table(loader)
    parser.parse_args(arguments)


socket.getaddrinfo = no_network  # type: ignore[assignment]
socket.socket.connect = no_network  # type: ignore[method-assign]
AzCliCommandParser.error = refuse
for line in sys.stdin:
    try:
        parse(json.loads(line))
    except (ValueError, SystemExit) as error:
        print(f"{line.strip()}: {error}")
