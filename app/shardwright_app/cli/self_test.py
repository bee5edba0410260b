"""`shardwright --self-test`"""

import json
from dataclasses import asdict

from shardwright import __version__
from shardwright_app.selftest.checks import run_checks


def report(as_json: bool) -> int:
    """Returns the exit status: 0 only if every check passes."""
    results = []
    for result in run_checks():
        results.append(result)
        if not as_json:
            verdict = "ok" if result.ok else "FAILED"
            print(f"{verdict:7}{result.name:9}{result.time_s:5.1f} s  {result.detail}", flush=True)
    failed = [result.name for result in results if not result.ok]
    if as_json:
        checks = [asdict(result) for result in results]
        print(json.dumps({"version": __version__, "ok": not failed, "checks": checks}))
    else:
        state = f"is not whole: {', '.join(failed)} failed" if failed else "is whole"
        print(f"Shardwright {__version__} {state}.")
    return 1 if failed else 0
