"""Collecting a suite before its run: each file in a process of its own, several at once.

So no file changes what another holds, and one that crashes or hangs on import is the only one to fail.
"""

from __future__ import annotations

import importlib.util
import json
import os
import signal
import sys
import traceback
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from .. import preload
from ..job import RunningJob
from ..protocol import FAIL_TO_RUN, PASS, to_json
from ..report import Failure
from .collecting import collect
from .protocol import CollectedFile, Collection, CollectionRequest

_ENTRY = str(Path(__file__).parents[1] / "__main__.py")

_Answer = Mapping[str, Any]


def run(job: RunningJob) -> None:
    wanted = CollectionRequest.of(job.parameters)
    if not importlib.util.find_spec("pytest"):
        raise Failure(FAIL_TO_RUN, "it has no pytest; install that, or leave --python out")
    if wanted.answer:
        _write_answer(Path(wanted.answer), lambda: collect(wanted, job.scratch))
    else:
        job.report.details.collection = _Lister(job).list_suite(wanted)
    job.report.status = PASS


class _Lister:
    def __init__(self, job: RunningJob) -> None:
        self._job = job
        self._variables = dict(os.environ)
        try:
            # What the fork server will have, so that the tests are collected as they will be run.
            preload.load(["torch", "pytest"], job.device, warm_up=False)
        except RuntimeError:
            self._can_fork = False
        else:
            self._can_fork = True

    def list_suite(self, wanted: CollectionRequest) -> Collection:
        [found] = self._answers([wanted], self._can_fork)
        if found is None or "error" in found:
            raise Failure(FAIL_TO_RUN, found["error"] if found else "pytest crashed or hung in a conftest.py")
        shared = replace(wanted, root=found["root"], configuration=found["configuration"])
        requests = {
            path: replace(shared, paths=[path], collectors=kinds) for path, kinds in found["files"].items()
        }
        answers = dict(zip(requests, self._answers([*requests.values()], self._can_fork)))
        # torch was imported before these could set their variables.
        again = [path for path, answer in answers.items() if answer and answer.get("sets_variables")]
        if self._can_fork:
            answers.update(zip(again, self._answers([requests[path] for path in again], forks=False)))
        files = [CollectedFile(path, skip_reason=reason) for path, reason in found["skipped"].items()]
        for path, answer in answers.items():
            is_sound = answer is not None and "error" not in answer
            file = CollectedFile.of(answer or {}) if is_sound else CollectedFile(path, uncollected=[path])
            files.append(replace(file, sets_variables=path in again))
        return Collection(shared.root, shared.configuration, files)

    def _answers(self, requests: Sequence[CollectionRequest], forks: bool) -> list[_Answer | None]:
        """What a process of its own answers to each request. None where it crashed or ran out of time."""
        files = [self._job.scratch / f"answer-{number}.json" for number in range(len(requests))]
        waiting = deque(zip(requests, files))
        running: set[int] = set()
        while waiting or running:
            if waiting and len(running) < requests[0].processes:
                running.add(self._start(*waiting.popleft(), forks))
            else:
                running.discard(os.wait()[0])
        answers = [json.loads(file.read_text()) if file.exists() else None for file in files]
        for file in files:
            file.unlink(missing_ok=True)
        return answers

    def _start(self, wanted: CollectionRequest, answer: Path, forks: bool) -> int:
        if pid := os.fork():
            return pid
        try:
            # Nobody reads it, and a program that a file starts must not keep the tool's pipe open.
            silence = os.open(os.devnull, os.O_WRONLY)
            os.dup2(silence, 1)
            os.dup2(silence, 2)
            signal.alarm(wanted.seconds)
            if forks:
                _write_answer(answer, lambda: collect(wanted, self._job.scratch))
            else:
                parameters = to_json(replace(wanted, answer=str(answer)))
                request = {"runner": "test_listing", "parameters": parameters, "device": self._job.device}
                request["scratch"] = str(self._job.scratch)
                os.execve(
                    sys.executable, [sys.executable, _ENTRY, "job", json.dumps(request)], self._variables
                )
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)


def _write_answer(path: Path, find: Callable[[], _Answer]) -> None:
    try:
        answer = find()
    except Failure as failure:
        answer = {"error": failure.reason}
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(answer))
    draft.replace(path)
