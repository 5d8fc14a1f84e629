"""Simulated AWS in which queries, S3's events and downloads take time, and the guard runs by itself."""

import asyncio
import threading
import time

from sample_athena import SelectingAthena
from standin.athena import Pipeline

BYTES_A_SECOND = 90e6  # for each request
GUARD_INSTANCES = 5  # Lambda starts with as many pollers on a queue.


class _Cloud(SelectingAthena):
    async def handle(self, request):
        response = await super().handle(request)
        if request.method == "GET" and response:
            await asyncio.sleep(len(response.body) / BYTES_A_SECOND)
        return response


class Account(Pipeline):
    """The next query takes `query_seconds`. Its events follow after `event_delay`, or never if that is None."""

    def __init__(self, handler):
        super().__init__(_Cloud(), handler)
        self.query_seconds, self.event_delay = 0, None
        self._unsent, self._timers, self._is_open = [], [], True
        self._has_messages = threading.Condition()
        # The stand-in writes a result at once. So the query is held open, and its end is set once that is done.
        self.cloud.runs_for, self.cloud.after_query, self.cloud.delays = 60, self._schedule_the_end, True
        self._pollers = [threading.Thread(target=self._poll, args=[self.instance()]) for _ in range(GUARD_INSTANCES)]
        for poller in self._pollers:
            poller.start()

    def send(self, body):
        self._unsent.append(body)

    def drop_late_events(self):
        """Leaves the guard with nothing more to do for earlier queries."""
        for timer in self._timers:
            timer.cancel()
        self.queue.clear()

    def close(self):
        self.drop_late_events()
        with self._has_messages:
            self._is_open = False
            self._has_messages.notify_all()
        for poller in self._pollers:
            poller.join()
        super().close()

    def _schedule_the_end(self, query):
        self.query_began = time.time()
        query.completed = self.query_began + self.query_seconds
        events, self._unsent = self._unsent, []
        if self.event_delay is not None:
            self._timers.append(threading.Timer(self.query_seconds + self.event_delay, self._enqueue, [events]))
            self._timers[-1].start()

    def _enqueue(self, events):
        with self._has_messages:
            for event in events:
                super().send(event)
            self._has_messages.notify_all()

    def _poll(self, guard):
        guard.invoke({"Records": []})
        while True:
            with self._has_messages:
                self._has_messages.wait_for(lambda: self.queue or not self._is_open)
            if not self._is_open:
                return
            self.deliver(function=guard)
