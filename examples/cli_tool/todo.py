"""Keep a to-do list in todo.json, in the current directory."""

import argparse
import json
import sys
from pathlib import Path

STORE = Path("todo.json")


def main() -> None:
    parser = argparse.ArgumentParser(prog="todo", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="show the items, with their numbers")
    commands.add_parser("add", help="add an item").add_argument("text")
    commands.add_parser("done", help="tick an item off").add_argument("number", type=int)
    arguments = parser.parse_args()

    items = json.loads(STORE.read_text(encoding="utf-8")) if STORE.exists() else []
    if arguments.command == "add":
        items.append({"text": arguments.text, "done": False})
    elif arguments.command == "done":
        if not 1 <= arguments.number <= len(items):
            sys.exit(f"There is no item {arguments.number}. See `todo list`.")
        items[arguments.number - 1]["done"] = True
    STORE.write_text(json.dumps(items), encoding="utf-8")
    for number, item in enumerate(items, start=1):
        print(f"{number}. [{'x' if item['done'] else ' '}] {item['text']}")


if __name__ == "__main__":
    main()
