"""Runs each line of its input as SQL in an embedded ClickHouse, and answers each with a line of JSON."""
import json
import sys

import chdb

folder, config = sys.argv[1:]
connection = chdb.connect(f"{folder}?config-file={config}")
for line in sys.stdin:
    try:
        answer = {"rows": connection.query(line, "TabSeparated").bytes().decode().splitlines()}
    except Exception as error:
        answer = {"error": str(error)}
    print("ANSWER", json.dumps(answer), flush=True)
