"""Workers for a cluster on this machine: `python -m shardwright_transforms._beam.pool PORT`.

Beam's own pool listens on every interface, where anyone could have it run their code.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc  # type: ignore[import-untyped, unused-ignore]
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.portability.api import beam_fn_api_pb2_grpc as api
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

_CACHE_BYTES = 100 << 20


class _Pool(BeamFnExternalWorkerPoolServicer):
    def StopWorker(self, request: Any, context: Any) -> Any:
        # TaskManagers give their workers the same ids, so Beam's way would stop another one's.
        # A worker ends by itself when its runner hangs up.
        self._worker_threads.clear()
        return beam_fn_api_pb2.StopWorkerResponse()


def serve(port: int) -> None:
    options = json.loads(os.environ.get("SHARDWRIGHT_BEAM_OPTIONS", "{}"))
    FileSystems.set_options(PipelineOptions([], **options))
    server = grpc.server(ThreadPoolExecutor())
    server.add_insecure_port(f"127.0.0.1:{port}")
    pool = _Pool(state_cache_size=_CACHE_BYTES)
    api.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
