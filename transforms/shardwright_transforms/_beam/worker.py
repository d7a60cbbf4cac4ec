"""A local worker process: Beam's own, but tied to the driver that started it."""

import os
import signal
import sys
import threading
import time


def _leave_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver stops its workers in good order
    threading.Thread(target=_leave_with, args=(os.getppid(),), daemon=True).start()

    from apache_beam.runners.worker import sdk_worker_main

    sdk_worker_main.main(sys.argv)
