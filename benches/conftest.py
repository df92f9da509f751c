"""The `race` fixture, which times eckart and its peers in turn, and the closing table."""

import json
from importlib import import_module
from pathlib import Path
from time import sleep

import pytest
import report
from inputs import Absent
from timing import LONG_CALL, PAUSE, best_time, once, schedule

ROWS = pytest.StashKey[list]()
BUDGET = 1.0
REMATCHES = 2


def pytest_addoption(parser):
    parser.addoption("--no-peers", action="store_true", help="time eckart alone")
    parser.addoption(
        "--results",
        type=Path,
        default=Path(".benchmarks/results.json"),
        help="where to save the table as JSON",
    )


def pytest_configure(config):
    config.stash[ROWS] = []


def time_ours(benchmark, call):
    """Time a call as `best_time` does, but on pytest-benchmark's record, for its comparisons."""
    sleep(PAUSE)
    result = call()
    rounds, calls = schedule(once(call).seconds, BUDGET)
    benchmark.pedantic(call, rounds=rounds, iterations=calls)
    return benchmark.stats["min"], result


def time_peer(name, call):
    package = name.split()[0]
    if package != "R":
        import_module(package)
    return best_time(call, BUDGET)


def rematch(row, ours, peers):
    """Give eckart and the fastest peer more turns, since a burst of load can spoil a whole one."""
    name, peer = min(row["peers"].items(), key=lambda item: item[1]["seconds"])
    for _ in range(REMATCHES if peer["seconds"] < LONG_CALL else 0):
        for record, call in ((row["eckart"], ours), (peer, peers[name])):
            record["seconds"] = min(record["seconds"], best_time(call, BUDGET).seconds)


@pytest.fixture
def race(request, benchmark):
    """Time one row, and return our result.

    `ours` and the values of `peers` take no argument, and `error` maps a result to a number.
    """

    def run(name, *, target, ours, peers, error):
        seconds, our_result = time_ours(benchmark, ours)
        row = {
            "table": request.module.TABLE,
            "name": name,
            "target": target,
            "eckart": {"seconds": seconds, "error": error(our_result)},
            "peers": {},
            "absent": {},
        }
        request.config.stash[ROWS].append(row)
        for peer, call in {} if request.config.option.no_peers else peers.items():
            try:
                seconds, result = time_peer(peer, call)
            except (Absent, ImportError) as reason:
                row["absent"][peer] = str(reason)
            else:
                row["peers"][peer] = {"seconds": seconds, "error": error(result)}
        if row["peers"]:
            rematch(row, ours, peers)
        benchmark.extra_info.update(row)
        return our_result

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if not config.stash[ROWS]:
        return
    results = {"machine": report.machine(), "rows": config.stash[ROWS]}
    path = config.option.results
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=1) + "\n")
    terminalreporter.section("eckart and its peers")
    for line in report.table(results):
        terminalreporter.line(line)
    terminalreporter.line(f"Saved in {path}")
