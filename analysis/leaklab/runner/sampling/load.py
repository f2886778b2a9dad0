"""Put a server under load, so that each request or each run of a client is a step."""

from __future__ import annotations

import http.client
import math
import os
import signal
import ssl
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote, urlsplit

from leaklab.runner.process.launch import Launch
from leaklab.runner.sampling.recorder import Recorder
from leaklab.runner.sampling.samplers import Send, UnchangedSampler

ANSWER_WITHIN_S, RETRY_S = 120, 0.05
# A client that waits for its server gets this long to show that none is there yet.
ALONE_S = 3
# The server closes the connection, and ends its thread, after the client has its answer.
SETTLE_S, LOOK_S = 0.01, 0.002
_NOT_YET = (502, 503)


class StepFailed(Exception):
    """Its text is a clause that has the server as its subject."""

    def __init__(self, reason: str, *, is_answer: bool = False) -> None:
        super().__init__(reason)
        self.is_answer = is_answer


class Client:
    def __init__(self, launch: Launch) -> None:
        sampling = launch.reproduction.sampling
        assert sampling is not None
        self._url, self._command = launch.reproduction.url, sampling.client
        self._launch = launch
        self._running: subprocess.Popen[bytes] | None = None
        self._lock, self.closed = threading.Lock(), False

    def why_not_start(self) -> str:
        """Give a reason if something answers before the server starts, and would get the load."""
        try:
            self.step(ALONE_S)
        except StepFailed as error:
            if not error.is_answer:
                return ""
        if self._url:
            return f"was not started, as {self._url} answers already. Stop that server first"
        return (
            "was not started, as the client succeeds without it. Stop any other server, and make "
            "the client exit with an error when it gets no answer"
        )

    def step(self, within_s: float | None = None) -> None:
        """Make one request or run the client once, or raise StepFailed."""
        if self._url:
            self._get(self._url, within_s)
        else:
            self._run(self._command or "", within_s)

    def _get(self, url: str, within_s: float | None) -> None:
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc, timeout=within_s)
        if parts.scheme == "https":  # the server is our own child, and nothing is sent to it
            trusting = ssl._create_unverified_context()
            connection = http.client.HTTPSConnection(
                parts.netloc, timeout=within_s, context=trusting
            )
        target = parts._replace(scheme="", netloc="", fragment="").geturl() or "/"
        try:
            with closing(connection):
                connection.request("GET", quote(target, safe="%/?&=:+,;@"))
                response = connection.getresponse()
                while response.read(2**20):
                    pass
        except (OSError, http.client.HTTPException) as error:
            raise StepFailed(f"gave no answer at {url} ({error})") from None
        if response.status >= 400:
            reason = f"answered {url} with {response.status} {response.reason}"
            raise StepFailed(reason, is_answer=response.status not in _NOT_YET)

    def _run(self, command: str, within_s: float | None) -> None:
        with tempfile.TemporaryFile() as log:
            with self._lock:
                if self.closed:
                    raise StepFailed("has ended")
                running = self._running = subprocess.Popen(
                    ["/bin/sh", "-c", command],
                    cwd=self._launch.folder,
                    env=self._launch.variables,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                    start_new_session=True,
                )
            with suppress(subprocess.TimeoutExpired):
                running.wait(within_s)
            self._end()
            if status := running.wait():
                log.seek(max(0, log.tell() - 200))
                said = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                reason = f"had a client that exited with status {status}{said and f' ({said})'}"
                raise StepFailed(reason, is_answer=status in (126, 127) and within_s != ALONE_S)

    def _end(self) -> None:
        if self._running and self._running.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._running.pid, signal.SIGKILL)

    def close(self) -> None:
        """End a running client, and start no other."""
        with self._lock:
            self.closed = True
            self._end()


class LoadSampler(UnchangedSampler):
    """The steps are made in a thread, so that the limits hold while a request hangs."""

    may_end_itself = False

    def __init__(self, launch: Launch, recorder: Recorder, say: Send) -> None:
        super().__init__(launch, recorder, say)
        self._client = Client(launch)
        self._batch: Future[int] | None = None
        self._start(self._wait_for_the_server)

    def _start(self, work: Callable[[], int]) -> None:
        batch = self._batch = Future[int]()

        def run() -> None:
            try:
                batch.set_result(work())
            except (StepFailed, OSError) as error:
                time.sleep(10 * RETRY_S)  # if the server has died, that is the better reason
                batch.set_exception(error)

        threading.Thread(target=run, daemon=True).start()

    def _wait_for_the_server(self) -> int:
        """Its first answer is set-up."""
        end_s = time.monotonic() + min(ANSWER_WITHIN_S, self._limits.time * 0.8)
        while True:
            try:
                self._client.step()
            except StepFailed as error:
                if error.is_answer or self._client.closed or time.monotonic() > end_s:
                    raise
                time.sleep(RETRY_S)
            else:
                time.sleep(SETTLE_S)
                return 0

    def _steps(self) -> int:
        done, wanted = 0, self._due - self._recorder.steps_done
        while not done or (done < wanted and time.monotonic() < self._deadline_s):
            self._client.step()
            done += 1
        time.sleep(SETTLE_S)
        return done

    def on_time(self) -> float:
        if self._batch is None:
            return self._ask_again()
        if not (self._batch.done() and self._can_ask):
            return LOOK_S
        batch, self._batch = self._batch, None
        if error := batch.exception():
            self.ending = "raised", str(error)
            return math.inf
        self._recorder.steps_done += batch.result()
        self._ask()
        return 0

    @property
    def holds_output(self) -> bool:
        return False

    def _take(self, inside: Mapping[str, int]) -> None:
        super()._take(inside)
        if not (self.stopped or self.ending):
            self._start(self._steps)

    def close(self) -> None:
        self._client.close()


class TracedLoadSampler(LoadSampler):
    """The tracer is told of each step, and ends the server when it has seen enough."""

    may_end_itself = True

    def __init__(self, launch: Launch, recorder: Recorder, say: Send) -> None:
        super().__init__(launch, recorder, say)
        self._can_ask = True

    def _on_event(self, message: Any) -> None:
        self._asked_s = None
        self._start(self._steps)

    def _steps(self) -> int:
        self._client.step()
        return 1
